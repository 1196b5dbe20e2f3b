import pytest

from tests.agent.steps import code, ending, for_ever, of_type
from tests.support.model import call, calls, raw_call, say

WARNING = "[note: loop]"


@pytest.mark.parametrize(
    ("step", "pattern", "steps"),
    [
        (lambda n: call("tree"), "repeated_call", 4),
        (lambda n: raw_call("tree", "{" + " " * n + "}"), "repeated_call", 4),
        (lambda n: call("write", path="a.md", content="same"), "repeated_call", 4),
        (lambda n: call("tree") if n % 2 else code("1"), "repeated_call", 7),
        (lambda n: code(f"throw new Error('No such team') // try {n}"), "repeated_error", 4),
        (lambda n: call("cat", path=f"missing{n % 2}.md"), "repeated_error", 6),
        (lambda n: call("grep", pattern=f"absent{n}", path="a.md"), "nothing_new", 9),
        (lambda n: code(f"const attempt = {n}; 'same'"), "nothing_new", 9),
    ],
    ids=["call", "respelt", "write", "two calls", "error", "two errors", "nothing new", "new code"],
)
def test_each_pattern_is_warned_of_once_and_then_stopped(server, workspace, step, pattern, steps):
    workspace.write({"a.md": "same"})
    for_ever(workspace, step)
    run = workspace.chat("Go")

    assert (ending(run), run["error"]["pattern"]) == (("stopped", "loop_detected"), pattern)
    assert run["usage"]["steps"] == steps
    assert str(workspace.model.requests[-1]["messages"]).count(WARNING) == 1
    loops = of_type(server.events(run["id"]), "loop")
    assert [(loop["pattern"], loop["stopped"]) for loop in loops] == [(pattern, False), (pattern, True)]


def test_an_agent_that_heeds_the_warning_goes_on(workspace):
    workspace.model.script(*[call("tree")] * 3, code("1"), call("tree"), say("Done."))

    assert ending(workspace.chat("Go")) == ("succeeded", None)


def test_a_warning_is_remembered_across_an_approval(server, workspace):
    asks = code("await tinsmith.confirm('Sure?')")
    workspace.model.script(*[call("tree")] * 3, asks).respond = call("tree")
    run = server.decide(workspace.chat("Go")["approval"])

    assert (ending(run), run["usage"]["steps"]) == (("stopped", "loop_detected"), 7)
    assert [loop["stopped"] for loop in of_type(server.events(run["id"]), "loop")] == [False, True]


FAILING_TEST = code("throw new Error('1 test failed')")
HONEST_WORK = {
    "edit and test": lambda url, n: [call("write", path="a.js", content=f"// {n}"), FAILING_TEST],
    "edit by code": lambda url, n: [code(f"await Deno.writeTextFile('a.md', '{n}')"), FAILING_TEST],
    "paging": lambda url, n: [code(f"(await fetch('{url}/items?page={n}')).status")],
    "writes": lambda url, n: [
        code(f"(await fetch('{url}/items', {{ method: 'POST', body: '{n}' }})).status")
    ],
    "search": lambda url, n: [code(f"(await fetch('{url}/search', {{ method: 'POST', body: '{n}' }})).ok")],
    "throttled": lambda url, n: [code(f"(await fetch('{url}/busy', {{ method: 'POST' }})).status")],
    "a tool": lambda url, n: [call("isValid", id=n)],
    "a tool, by code": lambda url, n: [code(f"isValid({{ id: {n} }})")],
    "like files": lambda url, n: [call("cat", path=f"{n}.md")],
    "like files, by code": lambda url, n: [code(f'Deno.readTextFile("{n}.md")')],
    "questions": lambda url, n: [code(f"llm('Is {n} spam?')"), say("No.")],
    "one step": lambda url, n: [] if n else [calls(*[FAILING_TEST] * 4)],
}


@pytest.mark.parametrize("work", HONEST_WORK)
def test_honest_work_is_no_loop(workspace, api, work):
    api.route("*", "/{any}", json=[]).route("POST", "/busy", status=429, headers={"Retry-After": "0"})
    workspace.configure(allow=[f"* {api.host}"], reads=[f"POST {api.host}/search"])
    workspace.write({f"{n}.md": "same" for n in range(7)} | {"tools.js": "export const isValid = () => 1;"})
    workspace.model.script(*(step for n in range(7) for step in HONEST_WORK[work](api.url, n)), say("Done."))

    assert ending(workspace.chat("Go")) == ("succeeded", None)
    assert WARNING not in str(workspace.model.requests[-1]["messages"])
