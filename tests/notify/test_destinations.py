"""Naming, checking and trying the places that notices go to."""

import base64
import hmac
import json
import socket

import pytest

from tests.notify.receivers import PRIVATE, audited, told
from tests.support.server import Server, run_cli
from tinsmith.egress.library_sockets import with_checked_addresses
from tinsmith.errors import Forbidden, Invalid
from tinsmith.workspace.notify_settings import apprise_service
from tinsmith.workspace.settings import validate_settings


@pytest.mark.parametrize(
    "url",
    [
        "https://hooks.slack.com/services/T1/B2/hush",
        "slack://T1/B2/hush",
        "mailtos://bot:hush@example.com",
        "https://bot:hush@ops.example.com/notices",
        "https://ops.example.com/notices?token=hush",
        "https://chat.example.com/hooks/hush4k2j9x8w7q1m5n3b6v0c",
        "https://ops.example.com/hush/0b6f1c2e-5a7d-4e1b-9c3f-7d2a8e4b6c10",
        "OPENAI_API_KEY_hush",
    ],
)
def test_settings_hold_no_credential_and_the_refusal_does_not_repeat_it(url):
    with pytest.raises(Invalid) as refusal:
        validate_settings({"notify": [url]})
    assert "HOOK_" in refusal.value.message
    assert "hush" not in refusal.value.message


@pytest.mark.parametrize(
    "written",
    [
        "HOOK_TEAM",
        "https://ops.example.com/tinsmith/notifications?team=web",
        "mailto://smtp.example.com?from=bot@example.com&to=ops@example.com",
        "json://ops.example.com/notices",
    ],
)
def test_a_destination_without_a_credential_may_be_written_out(written):
    assert validate_settings({"notify": f" {written} "}).notify == (written,)


def test_a_frozen_workspace_gets_a_destination_whose_notices_its_secret_verifies(server, hook):
    workspace, other = server.workspace(limits={"steps": 3}), server.workspace()
    workspace.freeze()
    assert server.cli("notify", "add", workspace.id, f"{hook.url}/told").returncode == 0
    assert "sent" in server.cli("notify", "test", workspace.id).stdout

    secret, [sent] = workspace.post("/notify/signing/secret")["secret"], hook.writes
    signed = f"{sent.headers['webhook-id']}.{sent.headers['webhook-timestamp']}.".encode() + sent.body
    digest = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")
    assert sent.headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    assert secret != other.post("/notify/signing/secret")["secret"]
    assert server.cli("notify", "remove", workspace.id, f"{hook.url}/told").returncode == 0
    assert workspace.get("/notify") == []


def test_naming_a_variable_does_not_reveal_it(server):
    names = ["HOOK_NONSENSE", "HOOK_WRAPPED", "HOOK_REFUSING"]
    workspace = server.workspace(notify=names, notify_secret_env="HOOK_PLAIN")
    answers = [server.http.post(f"{workspace.path}/notify/signing/secret").json(), workspace.get("/notify")]
    answers += [workspace.post(f"/notify/{name}/test") for name in names]
    assert [answers[n]["error"]["code"] for n in (0, 2, 3, 4)] == ["own_secret", *["bad_url"] * 2, "not_sent"]
    assert PRIVATE not in json.dumps([answers, audited(workspace)])


def test_apprise_cannot_be_led_to_the_servers_own_port(server, hook):
    hook.route("POST", "/moved", status=307, headers={"location": f"{server.url}/healthz"})
    workspace = server.workspace(notify=f"json://{hook.host}/moved")
    [destination] = workspace.get("/notify")

    assert workspace.post(f"/notify/{destination['id']}/test")["error"]["code"] == "address_not_allowed"
    assert len(hook.writes) == 1


def test_apprise_reaches_loopback_only_where_its_url_says_so(hook, monkeypatch):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **more: resolve("127.0.0.1", *rest, **more))
    monkeypatch.setenv("no_proxy", "*")

    def send(host):
        service = apprise_service(f"json://{host}:{hook.port}/told")
        return with_checked_addresses(lambda: service.notify("Hello"), host, ())

    monkeypatch.setattr("tinsmith.egress.library_sockets.getproxies", dict)
    with pytest.raises(Forbidden):
        send("chat.test")
    assert not hook.requests
    assert send("127.0.0.1") and len(hook.writes) == 1


def test_a_redirect_is_not_followed(server, hook):
    hook.route("POST", "/moved", status=307, headers={"location": "/told"})
    workspace = server.workspace(notify=f"{hook.url}/moved")
    [listed] = workspace.get("/notify")
    assert "307" in workspace.post(f"/notify/{listed['id']}/test")["error"]["message"]
    assert [write.path for write in hook.writes] == ["/moved"]


@pytest.mark.stress
def test_the_servers_ceiling_bounds_a_url_in_settings_and_not_a_variable(tmp_path, api, hook):
    with Server(tmp_path / "home", TINSMITH_ALLOW=api.host, HOOK_TEAM=f"{hook.url}/told") as server:
        workspace = server.workspace(notify=["HOOK_TEAM", f"{hook.url}/told", f"json://{hook.host}/told"])
        tried = [workspace.post(f"/notify/{each['id']}/test") for each in workspace.get("/notify")]
    assert [each["error"] and each["error"]["code"] for each in tried] == [None, *["host_not_allowed"] * 2]
    assert len(told(hook)) == 1


def test_doctor_finds_the_destinations_that_cannot_work_and_tells_nobody(tmp_path, hook):
    folder = tmp_path / "workspaces/shop"
    folder.mkdir(parents=True)
    with socket.socket() as deaf:  # bound and not listening, so the port stays ours
        deaf.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{deaf.getsockname()[1]}"
        variables = {
            "HOOK_GOOD": f"{hook.url}/{PRIVATE}",
            "HOOK_NONSENSE": f"nonsense://{PRIVATE}",
            "HOOK_DOWN": f"http://{closed}/{PRIVATE}",
            "HOOK_CHAT_DOWN": f"mmost://{closed}/{PRIVATE}",
        }
        (folder / "tinsmith.toml").write_text(
            f'notify = {json.dumps([*variables, "HOOK_UNSET"])}\n[loops.job]\nnotify = "{hook.url}/{PRIVATE}"'
        )
        printed = run_cli(tmp_path, "doctor", "--json", **variables).stdout
    found = [each["status"] for each in json.loads(printed) if each["check"] == "notify shop"]
    assert found == ["ok", "failed", "failed", "failed", "failed", "warning"]
    assert PRIVATE not in printed
    assert hook.writes == []
