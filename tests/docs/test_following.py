"""The pages' shell blocks, run in order. Only hosts, ids, paths and placeholders are substituted."""

import json
import re
import shlex
import shutil
from importlib.resources import files
from types import SimpleNamespace

import pytest
from aiohttp import web

from tests.docs.pages import PAGES
from tests.docs.reader import Reader
from tests.sources import servers
from tests.support.loopback import LoopbackServer
from tests.support.model import call, raw_call, say
from tests.support.postgres import postgres_database
from tinsmith.demo import replay
from tinsmith.demo.forge import Forge

pytestmark = pytest.mark.stress

NOT_RUN = {
    r"make |pip install|python3? -m |docker ": "tests/install runs these steps, or CI itself does",
    r"export OTEL_|export .*(…|qwen3)|TINSMITH_OIDC_": "they only set variables, for services not here",
    r"tinsmith eval .*--model anthropic": "they are hundreds of trials, to measure a real model",
}
RUN_BY_TEST_SNIPPETS = {"clients", "http"}
TOKEN = "the-token-of-the-stand-in"
ADD_UP = '(await Deno.readTextFile("data/amounts.txt")).split("\\n").reduce((a, b) => a + Number(b), 0)'


def lines_of(name):
    return [line for line in PAGES[name].shell_lines if not re.match("|".join(NOT_RUN), line)]


def test_every_page_with_commands_is_followed():
    followed = {name.removeprefix("test_") for name in globals()} | RUN_BY_TEST_SNIPPETS
    assert {name.lower().replace("-", "_") for name in PAGES if lines_of(name)} <= followed


class GitHub(LoopbackServer):
    """The demo's stand-in, with its spec."""

    def __init__(self):
        super().__init__()
        self.forge = Forge(TOKEN)

    def application(self):
        async def spec(_request):
            return web.Response(body=files("tinsmith.demo").joinpath("forge.yaml").read_bytes())

        app = web.Application()
        app.add_subapp("/api/v1", self.forge.application())
        app.router.add_get("/forge.yaml", spec)
        return app

    def play_the_demo(self, body):
        results = [message for message in body["messages"] if message["role"] == "tool"]
        reply = replay.next_message([{"role": "user", "content": replay.TASK}, *results])
        if reply["content"]:
            return say(reply["content"])
        asked = reply["tool_calls"][0]["function"]
        return raw_call(asked["name"], asked["arguments"])


@pytest.fixture(scope="module")
def readme(tmp_path_factory, models):
    """The other pages begin where the README ends: with `owners` frozen, and a server running."""
    model = models.model()
    with GitHub() as github, Reader(tmp_path_factory.mktemp("home"), OPENAI_BASE_URL=models.url) as reader:
        model.respond = github.play_the_demo
        substitutes = {
            r"https://raw\.githubusercontent\.com\S+": f"{github.url}/forge.yaml",
            r"api\.github\.com": github.host,
            r"anthropic/\S+": model.name,
            r"(?<=NL_GITHUB_TOKEN=)\.\.\.": TOKEN,
        }
        printed = reader.follow(lines_of("README"), substitutes)
        yield SimpleNamespace(reader=reader, printed=printed, forge=github.forge)


@pytest.fixture
def reader(readme):
    return readme.reader


def first_id(reader, command):
    return json.loads(reader.type(f"tinsmith {command} --json 2>/dev/null"))[0]["id"]


def running(code):
    """A model that runs this code, and answers with its result."""

    def respond(body):
        last = body["messages"][-1]
        return say(last["content"]) if last["role"] == "tool" else call("execute_code", code=code)

    return respond


def add_shop(reader, workspace, model):
    """A workspace with the eval that evals.md writes."""
    generate, check = PAGES["evals"].blocks("js")[:2]
    eval_files = {"task.md": "Add up data/amounts.txt.", "generate.js": generate, "check.js": check}
    reader.write({f"workspaces/{workspace}/evals/refunds/{name}": text for name, text in eval_files.items()})
    reader.write({f"workspaces/{workspace}/tinsmith.toml": f'model = "{model.name}"'})


def test_readme(readme):
    assert [pull["changed_files"] for pull in readme.forge.pulls] == [1]
    assert "2 tools, 2 tested" in readme.printed
    assert TOKEN not in readme.printed


def test_first_agent(tmp_path, models):
    """The guide's commands print what it shows."""
    model, guide = models.model(), PAGES["first-agent"]
    shown = "".join(guide.blocks("console") + guide.blocks("text")).splitlines()
    commands = [line.removeprefix("$ ") for line in shown if line.startswith("$ ")]
    with GitHub() as github, Reader(tmp_path, OPENAI_BASE_URL=models.url) as reader:
        model.respond = github.play_the_demo
        substitutes = {
            r"https://git\.example\.com": github.url,
            r"git\.example\.com": github.host,
            r"anthropic/\S+": model.name,
            "(?<=NL_FORGE_TOKEN=)…": TOKEN,
            "^(?=tinsmith chat)": "echo p | ",
        }
        printed = reader.follow(commands, substitutes).replace(github.url, "https://git.example.com")

    output = [line.strip() for line in shown if not line.startswith("$ ") and line.strip() != "…"]
    assert [line for line in output if line not in printed] == []


def test_install(tmp_path):
    printed = Reader(tmp_path).follow(lines_of("install"), {})
    assert "24 of 24 evals can be used" in printed


def test_models(tmp_path, models):
    model = models.model()
    model.respond = lambda body: call(body["tools"][0]["function"]["name"])
    with Reader(tmp_path, OPENAI_BASE_URL=models.url, TINSMITH_MODEL=model.name) as reader:
        assert model.name in reader.follow(lines_of("models"), {})
    assert len(model.requests) == 1


def test_specs(reader):
    spec = next(reader.folder.glob("workspaces/owners/**/forge.yaml")).read_text()
    reader.write({"forge.yaml": spec, "forge-next.yaml": spec.replace("orgListTeams", "listTeams")})
    printed = reader.follow(lines_of("specs"), {})
    assert "# orgListTeams: List an organisation's teams" in printed


def test_graphql_and_mcp(tmp_path):
    tokens = {"NL_CATALOG": servers.TOKEN, "NL_TRACKER": servers.TOKEN}
    with servers.Catalog() as catalog, servers.Tracker() as tracker, Reader(tmp_path, **tokens) as reader:
        hosts = {r"catalog\.example\.com": catalog.host, r"tracker\.example\.com": tracker.host}
        reader.type("tinsmith serve")
        reader.follow(lines_of("graphql-and-mcp"), {"https://": "http://", **hosts})
        cards = reader.type("""tinsmith call ops tree '{"path": "@api"}'""")
    assert "catalog" in cards and "tracker" in cards


def test_tools(reader, api):
    api.route("GET", "/pets", json=[{"name": "Tom"}])
    tools, tests = PAGES["tools"].blocks("js")[:2]
    reader.type(f"tinsmith new pets --allow {api.host}")
    tools = tools.replace("https://pets.example.com", api.url)
    reader.write({"workspaces/pets/tools.js": tools, "workspaces/pets/tools.test.js": tests})

    printed = reader.follow(lines_of("tools"), {})

    assert "1 of 1 tool tested" in printed
    assert "@library/listPets.js" in printed


def test_approvals(reader, api):
    api.route("POST", "/{name}", json={})
    reader.type(f"tinsmith new asking --allow {api.host}")
    paths = iter(["/once", "/always", "/denied"])

    def approval():
        code = f'await fetch("{api.url}{next(paths)}", {{ method: "POST" }}).then(() => 1, () => 0)'
        reader.type(
            f"tinsmith call asking execute_code {shlex.quote(json.dumps({'code': code}))} || [ $? = 3 ]"
        )
        return first_id(reader, "approvals")

    reader.follow(lines_of("approvals"), {"APPROVAL": approval})

    assert [write.path for write in api.writes] == ["/once", "/always"]
    assert "/always" in (reader.folder / "workspaces/asking/tinsmith.toml").read_text()


def test_releases(reader):
    shutil.copytree(reader.folder / "workspaces/owners", reader.folder / "owners")
    assert reader.follow(lines_of("releases"), {}).count("Serving owners@1, read-only.") == 2


def test_people(reader):
    reader.follow(lines_of("people"), {})
    tokens = json.loads(reader.type("tinsmith token list --json"))
    assert {token["name"]: token["role"] for token in tokens} == {"sam": "approver", "chat": "gateway"}


def test_runs(reader):
    runs = json.loads(reader.type("tinsmith runs --workspace owners --json"))
    chat = next(run["id"] for run in runs if run["kind"] == "chat")
    number = re.search(r"#(\d+)", reader.type(f"tinsmith runs {chat}"))[1]
    assert "names a team that is gone" in reader.follow(lines_of("runs"), {"RUN": chat, r"\bN\b": number})


def test_evals(reader, models):
    model, other = models.model(), models.model("openai/gpt-5.6")
    model.respond, other.respond = running(ADD_UP), say("A lot.")
    add_shop(reader, "shop", model)
    for release in range(4):
        reader.write({"workspaces/shop/SystemPrompt.md": f"Version {release}."})
        reader.type("tinsmith freeze shop && tinsmith unfreeze shop")

    printed = reader.follow(lines_of("evals"), {"RUN": lambda: first_id(reader, "runs --workspace shop")})

    assert "The total is wrong." in printed
    assert "<testsuite" in (reader.folder / "junit.xml").read_text()


def test_improve(reader, models):
    builder, worker = models.model("openai/gpt-5.4"), models.model("openai/gpt-5.4-mini")
    tool = f"export async function addUp() {{ return {ADD_UP}; }}\n"
    builder.script(call("write", path="tools.js", content=tool), say("GAP: no sum\nEVIDENCE: failed = 10"))
    builder.respond, worker.respond = say("GAP: none"), running("await addUp()")
    add_shop(reader, "sums", builder)
    substitutes = {
        "data-quality audit": "sums refunds",
        "RUN": lambda: json.loads(reader.type("tinsmith improve --list --json"))[0]["run"],
        "PROPOSAL": lambda: first_id(reader, "proposal list sums"),
    }

    reader.follow(lines_of("improve"), substitutes)

    assert (reader.folder / "workspaces/sums/tools.js").read_text() == tool


def test_loops(reader, models):
    model = models.model()
    model.respond = say("Nothing is new.")
    reader.write({"workspaces/standing/tinsmith.toml": f'model = "{model.name}"'})
    reader.follow(lines_of("loops"), {r"\bshop\b": "standing"})
    assert "Label each new issue." in json.dumps(model.requests[0])


def test_deploy(tmp_path):
    with postgres_database() as url, Reader(tmp_path) as reader:
        reader.type("tinsmith new owners && tinsmith call owners tree")
        printed = reader.follow(lines_of("deploy"), {r"postgresql://\S+": url, "/backups/": "backups/"})
    assert printed.count("Copied 1 run") == 2
