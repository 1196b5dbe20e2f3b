"""What a tool keeps between calls is one person's, by whichever front end they come."""

import pytest

from tests.people.rules import HELLO, MCP_CALL
from tests.people.staff import Person, code_of, released
from tests.support.model import call, say

TOOLS = """
const cache = [];
export async function keep({ word }) {
  cache.push(word);
  await Deno.writeTextFile("data/kept.txt", word, { append: true });
  return `cache=${cache} file=${await Deno.readTextFile("data/kept.txt")}.`;
}
keep.description = "Remember a word.";
keep.parameters = { type: "object", properties: { word: { type: "string" } } };
"""
WORKFLOW = "start: a\nstates:\n  a: {run: keepInContext}\n"
IN_CONTEXT = "export const keepInContext = async (context) => ({ kept: await keep(context) });"


def keep_then_tell(body):
    last = body["messages"][-1]
    return say(last["content"]) if last["role"] == "tool" else call("keep", word=last["content"])


@pytest.fixture(scope="module")
def release(server):
    workspace = released(server, {"tools.js": TOOLS + IN_CONTEXT, "workflows/note.yaml": WORKFLOW})
    workspace.model.respond = keep_then_tell
    return workspace


def requests_for(release, word):
    messages = [{**HELLO[0], "content": word}]
    mcp_call = {**MCP_CALL, "params": {"name": "keep", "arguments": {"word": word}}}
    return {
        "tool": (f"{release.path}/tools/keep", {"word": word}),
        "workflow": (f"{release.path}/workflows/note", {"word": word}),
        "mcp": (f"{release.path}/mcp", mcp_call),
        "chat": (f"{release.path}/chat", {"message": word}),
        "ag-ui": (f"{release.path}/ag-ui", {"threadId": "same", "runId": "1", "messages": messages}),
        "completions": ("/v1/chat/completions", {"model": release.id, "messages": messages}),
    }


@pytest.mark.parametrize("front_end", ["tool", "workflow", "mcp", "chat", "ag-ui", "completions"])
def test_globals_and_files_stay_with_their_user(server, release, front_end):
    gateway = Person(server, release, "gateway")

    def keep(user, word):
        path, body = requests_for(release, word)[front_end]
        headers = {"X-Tinsmith-User": user, "X-Tinsmith-Conversation": "same"}
        return gateway.http.post(path, json=body, headers=headers).raise_for_status().text

    assert "cache=apple file=apple." in keep("ann", "apple")
    assert "cache=berry file=berry." in keep("bob", "berry")
    assert "file=applecherry." in keep("ann", "cherry")


def test_a_conversations_id_is_its_callers_own_in_each_workspace(server, release):
    ann, bob, other = Person(server), Person(server), released(server, {"tools.js": TOOLS})
    other.model.respond = keep_then_tell

    def keep(person, workspace, word):
        run = person.http.post(f"{workspace.path}/chat", json={"message": word, "conversation": "1"}).json()
        heard = [
            each["content"] for each in workspace.model.requests[-1]["messages"] if each["role"] == "user"
        ]
        return run["conversation"], heard, run["output"].partition("file=")[2]

    assert keep(ann, release, "apple") == ("1", ["apple"], "apple.")
    assert keep(bob, release, "berry") == ("1", ["berry"], "berry.")
    assert keep(ann, other, "cherry") == ("1", ["cherry"], "cherry.")
    assert keep(ann, release, "date") == ("1", ["apple", "date"], "appledate.")

    kept, page = f"{release.path}/conversations/1/files/data/kept.txt", f"/ui/w/{release.id}/chat/1"
    own = bob.http.get(kept)
    assert (own.text, own.headers["Cache-Control"]) == ("berry", "no-store")
    assert bob.http.get(kept, params={"caller": ann.name}).status_code == 404
    assert code_of(server.http.get(kept)) == (409, "ambiguous")
    assert server.http.get(kept, params={"caller": ann.name}).text == "appledate"
    shown = server.http.get(page, params={"caller": ann.name}).text
    assert [word in shown for word in ("apple", "berry", "cherry")] == [True, False, False]


def test_one_callers_wait_holds_up_nobody_who_chose_the_same_id(server, api):
    release = released(server, allow=[api.host], secrets={"NL_TOKEN": [api.host]})
    release.model.script(call("ask", url=api.url, method="POST"), say("Hello."))
    message = {"message": "Hello", "conversation": "test"}

    runs = [Person(server, release).post("/chat", message).json() for _ in range(2)]

    assert [run["status"] for run in runs] == ["waiting_approval", "succeeded"]


def test_a_thread_is_the_conversation_of_that_id_on_every_front_end(server, release):
    ann = Person(server, release)
    path, body = requests_for(release, "apple")["ag-ui"]
    ann.http.post(path, json=body).raise_for_status()

    run = ann.post("/chat", {"message": "berry", "conversation": body["threadId"]}).json()

    assert run["output"].endswith("file=appleberry.")


def test_no_mcp_client_may_share_what_it_was_told(server, release):
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    listing = {**MCP_CALL, "method": "tools/list", "params": {"_meta": meta}}
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/list"}

    answer = Person(server, release).post("/mcp", listing, headers=headers)

    assert answer.json()["result"]["cacheScope"] == "private"
