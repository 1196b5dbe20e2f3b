"""What a tool keeps between calls is one person's, by whichever front end they come."""

import pytest

from tests.people.rules import HELLO, MCP_CALL
from tests.people.staff import Person, released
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


def test_a_taken_conversation_id_gives_nothing_away_and_says_what_to_do(server, release):
    ann, bob = Person(server, release), Person(server, release)
    ann.post("/chat", {"message": "apple", "conversation": ann.name}).raise_for_status()

    refused = bob.post("/chat", {"message": "berry", "conversation": ann.name})

    assert refused.status_code == 404 and "UUID" in refused.json()["error"]["hint"]
    kept = ann.http.get(f"{release.path}/conversations/{ann.name}/files/data/kept.txt")
    assert (kept.text, kept.headers["Cache-Control"]) == ("apple", "no-store")


def test_no_mcp_client_may_share_what_it_was_told(server, release):
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    listing = {**MCP_CALL, "method": "tools/list", "params": {"_meta": meta}}
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/list"}

    answer = Person(server, release).post("/mcp", listing, headers=headers)

    assert answer.json()["result"]["cacheScope"] == "private"
