"""What goes back to a model of its own reasoning, and what is done when it refuses that."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.model import call, calls, say
from tests.support.providers import Anthropic
from tinsmith.models import history
from tinsmith.models.assembler import END, Assembler
from tinsmith.models.catalog import ModelFacts
from tinsmith.models.shapes import ModelRequest
from tinsmith.workspace.settings import Settings

TOOLS = [{"type": "function", "function": {"name": "tree", "parameters": {"type": "object"}}}]


@pytest.fixture
def claude():
    with Anthropic() as claude:
        yield claude


@pytest.fixture
def go_on(connect, claude):
    """Adds Claude's next turn to a conversation, as stored, with its results or the user's next message."""
    ask = connect(claude.variables)

    async def go_on(messages, step):
        reply = await ask(claude.script(step).name, messages=messages, tools=TOOLS, on_text=len)
        results = [{"role": "tool", "tool_call_id": each.id, "content": "a.txt"} for each in reply.tool_calls]
        messages += [
            json.loads(json.dumps(reply.message)),
            *(results or [{"role": "user", "content": "On."}]),
        ]

    return go_on


async def test_only_the_thinking_after_a_change_is_dropped(claude, go_on):
    messages = [{"role": "user", "content": "Look."}]
    for step in (calls(say("Twice."), call("tree"), call("tree")), call("tree"), say("Done.")):
        await go_on(messages, step)
    assert claude.reasoning_returned == 3

    messages[2]["content"] = "[left out]"
    await go_on(messages, say("Again."))
    assert claude.reasoning_returned == 2
    await go_on(messages, say("And again."))
    assert (claude.reasoning_returned, claude.refusals) == (3, [])


async def test_refused_thinking_is_dropped_once_and_for_good(claude, go_on):
    messages = [{"role": "user", "content": "Look."}]
    await go_on(messages, call("tree"))
    messages[1]["thinking_blocks"][0]["signature"] = "made-under-another-account"

    await go_on(messages, call("tree"))
    await go_on(messages, say("Done."))
    assert (len(claude.refusals), claude.reasoning_returned) == (1, 1)


def reply_to(model, *deltas):
    facts = ModelFacts.of(model, Settings())
    assembler = Assembler(ModelRequest(facts, [], (), None, watched=True))
    for chunk in (*({"choices": [{"delta": delta}]} for delta in deltas), END):
        assembler.add(chunk)
    return assembler.reply(facts)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.sampled_from(["thinking", "text", "call"]), max_size=6))
def test_blocks_go_back_in_the_order_that_they_came(kinds):
    kinds = ["thinking", "call", *kinds, "thinking"]
    deltas = {
        "thinking": lambda n: {
            "thinking_blocks": [{"type": "thinking", "thinking": f"{n}", "signature": "s"}]
        },
        "text": lambda n: {"content": f"{n}"},
        "call": lambda n: {"tool_calls": [{"index": n, "id": f"{n}", "function": {"name": "tree"}}]},
    }
    reply = reply_to("anthropic/any", *(deltas[kind](n) for n, kind in enumerate(kinds)))

    sent = history.prepare([reply.message], "anthropic/any")
    blocks = (block for piece in sent for block in (*piece["content"], *piece.get("tool_calls", ())))
    numbers = "".join(block.get("id") or block[block["type"]] for block in blocks)
    assert numbers == "".join(map(str, range(len(kinds))))


def test_deepseek_always_gets_its_field_back():
    own = reply_to("openai/local", {"reasoning_content": "", "content": "Yes"}).message
    assert history.prepare([own], "openai/local")[0]["reasoning_content"] == ""
    assert history.prepare([own], "deepseek/deepseek-flash")[0]["reasoning_content"] == ""
    assert "reasoning_content" not in history.prepare([own], "groq/any")[0]
