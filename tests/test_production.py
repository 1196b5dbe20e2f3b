"""The guides to production and to unattended jobs, followed with real Gitea servers."""

import re
import shutil
from types import SimpleNamespace

import pytest

from tests.docs.pages import PAGES
from tests.docs.reader import Reader
from tests.support.api import MockApi
from tests.support.gitea import Gitea
from tests.support.server import Server, Workspace, eventually
from tests.web.browser import CHROMIUM, Tab, chromium

pytestmark = pytest.mark.stress


class Terminals:
    """Types a guide's commands, each in its place, and requires the output that it shows."""

    def __init__(self, guide, hosts):
        self.guide = PAGES[guide]
        self.places = {}
        self.hosts = hosts
        self._blocks = iter(self.guide.blocks("console"))
        self.transcript = self._printed = ""

    def next_block(self, *, last_status=0):
        steps = re.findall(r"^(\w*)\$ (.*)\n((?:(?!\w*\$ ).*\n)*)", self.here(next(self._blocks)), re.M)
        for number, (place, command, shown) in enumerate(steps, 1):
            if "APPROVAL" in command:
                command = command.replace("APPROVAL", re.search(r"ask_\w+", self._printed)[0])
            status = last_status if number == len(steps) else 0
            self._printed = self.places[place].type(f"set +e; {command} 2>&1; [ $? = {status} ]")
            self.transcript += self._printed
            assert says(self._printed, shown), f"{command}\n{self._printed}"
        return self._printed

    def write_the_tool(self, folder):
        for name, code in zip(("tools.js", "tools.test.js"), self.guide.blocks("js"), strict=True):
            (folder / name).write_text(code)

    def here(self, text):
        for name, host in self.hosts.items():
            text = text.replace(f"https://{name}", f"http://{host}").replace(name, host)
        return text


def says(printed, shown):
    """Spaces do not count, since columns are as wide as their ids."""
    parts = "".join(shown.split()).split("…")
    return re.search(".*".join(map(re.escape, parts)), "".join(printed.split()))


def with_an_issue(gitea, title):
    token = gitea.user("acme")
    gitea.api(token).post("/user/repos", json={"name": "ops", "private": True}).raise_for_status()
    gitea.api(token).post("/repos/acme/ops/issues", json={"title": title}).raise_for_status()
    return token


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    """A Gitea, and a server that has no model."""
    with Gitea() as gitea, MockApi() as oncall, MockApi() as chat:
        oncall.route("POST", "/oncall", json={})
        chat.route("POST", "/hooks/the-token", json={})
        variables = {
            "NL_GITEA_TOKEN": with_an_issue(gitea, "The disk is full"),
            "HOOK_ONCALL": f"{oncall.url}/oncall",
            "HOOK_TEAM": f"mmost://{chat.host}/the-token",
            "HOOK_PRUNE": "the-secret-of-the-webhook",
        }
        with Server(tmp_path_factory.mktemp("production") / "home", **variables) as server:
            acme, reader = gitea.api(variables["NL_GITEA_TOKEN"]), Reader(server.home, **server.variables)
            yield SimpleNamespace(
                gitea=gitea, acme=acme, server=server, reader=reader, oncall=oncall, chat=chat
            )
        assert "Traceback" not in server.log, server.log


@pytest.mark.skipif(not CHROMIUM, reason="`apt-get install chromium`")
def test_a_tool_goes_from_staging_to_production_and_someone_is_told(tmp_path, production):
    server, gitea, oncall = production.server, production.gitea, production.oncall
    with Gitea() as staging:
        hosts = {"git.staging.example.com": staging.host, "git.example.com": gitea.host}
        terminals = Terminals("production", hosts)
        bundle = build_and_verify(terminals, tmp_path, with_an_issue(staging, "Rotate the test keys"))
        before = staging.requests()
        assert any("/repos/acme/ops/issues" in line for line in before)

        shutil.copy(bundle, server.home)
        terminals.places["production"] = production.reader
        for _ in ("preview", "import", "schedule"):
            terminals.next_block()
        assert terminals.transcript.count("Where its requests go") == 2

        triage = Workspace(server, "triage")
        triage.post("/loops/nightly/tick")
        approve_from_the_notice(server, notice(oncall, "approval"), gitea)
        comments = production.acme.get("/repos/acme/ops/issues/1/comments").json()
        assert [comment["body"] for comment in comments] == ["Who takes this?"]

        production.acme.patch("/repos/acme/ops", json={"has_issues": False}).raise_for_status()
        tick(triage)
        assert notice(oncall, "run_failed")["workspace"] == triage.id
        assert "nudge" in notice(oncall, "drift")["text"]
        terminals.next_block(last_status=1)

        audit = server.http.get("/audit", params={"workspace": triage.id}).json()
        assert {row["host"] for row in audit} <= {gitea.host, oncall.host}
        private = server.variables["NL_GITEA_TOKEN"], staging.host
        assert not any(text in str(sent.json) for sent in oncall.requests for text in private)
        assert staging.requests() == before


def test_a_job_runs_unattended(production):
    server, acme, tidy = production.server, production.acme, Workspace(production.server, "tidy")
    hosts = {"git.example.com": production.gitea.host, "tinsmith.example.com": f"127.0.0.1:{server.port}"}
    terminals = Terminals("unattended", hosts)
    terminals.places[""] = production.reader
    acme.post("/user/repos", json={"name": "monorepo", "auto_init": True}).raise_for_status()

    def branches(*new):
        for name in new:
            acme.post("/repos/acme/monorepo/branches", json={"new_branch_name": name}).raise_for_status()
        return {branch["name"] for branch in acme.get("/repos/acme/monorepo/branches").json()}

    branches("preview-41", "preview-42")
    terminals.next_block()
    terminals.write_the_tool(tidy.folder)
    for _ in ("freeze", "notify", "schedule"):
        terminals.next_block()
    terminals.next_block(last_status=3)
    asked, *broken = map(terminals.here, terminals.guide.blocks("text"))
    was_told(production.chat, asked)
    assert branches() == {"main", "preview-41", "preview-42"}

    terminals.next_block()
    assert branches("preview-43") == {"main", "preview-43"}
    for _ in ("allow", "webhook"):
        terminals.next_block()
    eventually(lambda: {entry["status"] for entry in tidy.get("/loops/merged/history")} == {"succeeded"})
    terminals.next_block()
    assert branches() == {"main"}
    models = [each for each in server.http.post("/doctor").json() if each["check"] == "model"]
    assert [each["status"] for each in models] == ["ok"], "a server with only releases needs no model"

    acme.delete("/repos/acme/monorepo").raise_for_status()
    tick(tidy)
    for message in broken:
        was_told(production.chat, message)


def build_and_verify(terminals, tmp_path, token):
    home, checkout = tmp_path / "staging", tmp_path / "ci"
    home.mkdir()
    terminals.places = {"staging": Reader(home, NL_GITEA_TOKEN=token), "ci": Reader(checkout)}
    terminals.next_block()
    terminals.write_the_tool(home / "workspaces/triage")
    exported = terminals.next_block()

    shutil.copytree(home / "workspaces", checkout / "workspaces")
    assert re.search(r"SHA-256 (\w{64})", exported)[1] in terminals.next_block()
    return home / "triage.tar.gz"


def tick(workspace):
    """The tick before it may not quite have ended."""
    eventually(lambda: workspace.server.http.post(f"{workspace.path}/loops/nightly/tick").is_success)


def was_told(chat, shown):
    eventually(lambda: any(says(sent.json["text"], shown) for sent in chat.requests), 90)


def notice(receiver, event):
    return eventually(lambda: next((r.json for r in receiver.requests if r.json["event"] == event), None), 90)


def approve_from_the_notice(server, told, production):
    with chromium() as browser:
        tab = Tab(browser, server)
        tab.page.goto(told["link"])
        tab.page.get_by_label("Token").fill(server.variables["TINSMITH_TOKEN"])
        tab.press("Log in")
        tab.sees(f"{production.host}/api/v1/repos/acme/ops/issues/1/comments")
        approval = server.http.get(f"/approvals/{told['about']}").json()
        assert approval["decision"] is None
        tab.press("Allow once")
        eventually(lambda: server.run(approval["run"])["status"] == "succeeded")
