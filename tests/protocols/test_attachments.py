import uuid
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.people.staff import Person, code_of, released
from tests.support.model import call, say

SALES = b"\xef\xbb\xbfpet,price\r\nRex,2\r\nTom,3\r\n"


def files_of(workspace, conversation=None):
    return f"{workspace.path}/conversations/{conversation or uuid.uuid4()}/files"


def test_a_releases_files_belong_to_one_conversation(server, shop, new_caller):
    shop.model.script(call("total", path="data/sales.csv"), say("It is 5."))
    conversation = str(uuid.uuid4())
    files = files_of(shop, conversation)
    with server.client(new_caller()) as ada, server.client(new_caller()) as bob:
        path = ada.put(f"{files}/sales.csv", content=SALES).json()["path"]
        body = {"message": "Add these up", "conversation": conversation, "attachments": [path]}
        run = ada.post(f"{shop.path}/chat", json=body).json()

        told = shop.model.requests[0]["messages"][-1]["content"]
        assert told == f"Add these up\n\n[Attached: data/sales.csv ({len(SALES)} bytes)]"
        assert [each["path"] for each in ada.get(files).json()] == ["data/report.md", "data/sales.csv"]
        assert [each["path"] for each in ada.get(files, params={"since": run["created"]}).json()] == [
            "data/report.md"
        ]
        assert ada.get(f"{files}/data/report.md").text == "Total: 5"
        assert ada.get(f"{files}/tools.js").status_code == 404
        assert (
            ada.post(f"{shop.path}/chat", json={**body, "conversation": f"{conversation}2"}).status_code
            == 422
        )
        refused = [
            bob.get(files),
            bob.get(f"{files}/data/report.md"),
            bob.delete(files),
            bob.post(f"{shop.path}/chat", json=body),
        ]
    assert [response.status_code for response in refused] == [404, 404, 404, 422]
    assert not (shop.folder / "data").exists()


def test_an_attachment_replaces_nothing_in_a_draft(server, workspace):
    workspace.write({"data/sales.csv": "mine", "notes.md": "private"})
    files = files_of(workspace)

    first, second = (server.http.put(f"{files}/sales.csv", content=SALES).json()["path"] for _ in range(2))

    assert first == second != "data/sales.csv"
    assert ((workspace.folder / first).read_bytes(), workspace.read("data/sales.csv")) == (SALES, "mine")
    assert server.http.get(f"{files}/notes.md").status_code == 404
    assert code_of(server.http.delete(files)) == (409, "not_released")


def test_a_release_takes_no_code(server, shop):
    assert server.http.put(f"{files_of(shop)}/tools.js", content=b"").json()["error"]["code"] == "frozen"


@pytest.mark.parametrize("limit", ["file_mb", "workspace_mb"])
def test_the_workspaces_limits_hold(server, limit):
    workspace = server.workspace(limits={limit: 0.001})

    assert server.http.put(f"{files_of(workspace)}/big.bin", content=bytes(2000)).status_code == 413


def test_a_callers_attachments_are_capped_across_conversations_until_some_are_removed(server):
    release = released(server, limits={"conversations_mb": 0.02})
    ada, bob = (Person(server, release).http for _ in range(2))

    def attach(person, conversation, size=8000):
        return person.put(f"{files_of(release, conversation)}/a.bin", content=bytes(size))

    assert [attach(ada, name).status_code for name in "aab"] == [200] * 3  # the same file counts once
    assert code_of(attach(ada, "c")) == code_of(attach(ada, "c", size=0)) == (413, "conversations_full")
    assert (attach(ada, "a").status_code, attach(bob, "c").status_code) == (200, 200)
    listed = ada.get(f"{release.path}/conversations").json()
    assert {each["id"]: each["file_bytes"] for each in listed} == {"a": 8000, "b": 8000, "c": 0}

    ada.delete(files_of(release, "a")).raise_for_status()

    assert attach(ada, "c").status_code == 200
    assert [len(ada.get(files_of(release, name)).json()) for name in "abc"] == [0, 1, 1]


SCRIBBLING = """
export const put = ({ path, size, times = 1, append = false }) => Promise.all(
  Array.from({ length: times }, () => Deno.writeFile(path, new Uint8Array(size), { append })));
export const move = ({ path, to }) => Deno.rename(path, to);
export const drop = ({ path }) => Deno.remove(path, { recursive: true });
"""


def test_what_tools_write_counts_with_the_attachments(server):
    release = server.workspace({"tools.js": SCRIBBLING}, limits={"conversations_mb": 0.03})
    release.freeze()

    def error_in(conversation, tool, **arguments):
        release.model.script(call(tool, **arguments), say("Done."))
        run = release.chat("Go on", conversation=conversation)
        [result] = [event["result"] for event in server.events(run["id"]) if event["type"] == "tool_result"]
        return result["error"] and result["error"]["code"]

    def taken():
        return {each["id"]: each["file_bytes"] for each in release.get("/conversations")}

    server.http.put(f"{files_of(release, 'a')}/a.bin", content=bytes(10_000)).raise_for_status()
    assert error_in("b", "put", path="data/in/b", size=9000, times=5) is None
    assert error_in("c", "put", path="data/c", size=1000, times=5, append=True) is None
    assert error_in("c", "move", path="data/c", to="data/moved") is None
    assert error_in("d", "put", path="data/d", size=7000) == "conversations_full"
    assert server.http.put(f"{files_of(release, 'd')}/d", content=bytes(7000)).status_code == 413
    assert release.get("/conversations/d/files") == []
    assert taken() == {"a": 10_000, "b": 9000, "c": 5000, "d": 0}

    assert error_in("b", "drop", path="data/in") is None
    assert error_in("d", "put", path="data/d", size=7000) is None
    assert taken() == {"a": 10_000, "b": 0, "c": 5000, "d": 7000}


@settings(derandomize=True, max_examples=30, deadline=None, suppress_health_check=list(HealthCheck))
@given(name=st.text(st.sampled_from("a./\\ %é@\0"), min_size=1, max_size=8), content=st.binary(max_size=20))
def test_any_name_is_refused_or_comes_back_whole_from_data(server, shop, name, content):
    files = files_of(shop)

    response = server.http.put(f"{files}/{quote(name, safe='').replace('.', '%2E')}", content=content)

    if response.status_code != 422:
        path = response.json()["path"]
        assert path.split("/")[:-1] == ["data"]
        assert server.http.get(f"{files}/{quote(path)}").content == content


def test_the_command_attaches_and_saves(server, shop, tmp_path):
    shop.model.script(call("total", path="data/my sales.csv"), say("It is 5."))
    (tmp_path / "my sales.csv").write_bytes(SALES)
    (tmp_path / "report.md").write_text("An older one")

    done = server.cli("chat", shop.id, "Add up", "--attach", tmp_path / "my sales.csv", "--save", tmp_path)

    assert (done.returncode, done.stdout) == (0, "It is 5.\n"), done.stderr
    assert (tmp_path / "report.md").read_text() == "An older one"
    assert (tmp_path / "report-2.md").read_text() == "Total: 5"
