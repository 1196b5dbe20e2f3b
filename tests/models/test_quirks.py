"""Servers that call themselves OpenAI-compatible, and are so only loosely."""

import asyncio
import json

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.model import say
from tinsmith.errors import TinsmithError
from tinsmith.models import direct

MODEL = "openai/loose"


def chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


def events(*chunks, end="data: [DONE]\n\n"):
    return "".join(f"data: {json.dumps(each, ensure_ascii=False)}\n\n" for each in chunks) + end


def part(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


@pytest.fixture
def answer_with(api, connect):
    ask = connect({"OPENAI_BASE_URL": api.url})

    def answer_with(body, **options):
        api.route("POST", "/chat/completions", body=body)
        return ask(MODEL, **options)

    return answer_with


ONE, TWO = '{"n":1}', '{"n":2}'
TWO_CALLS = {
    "no index": [part("f", ONE, id="a"), part("f", '{"n":', id="b"), part(None, "2}")],
    "no id": [part("f", ONE, index=0), part("f", TWO, index=1)],
    "neither": [part("f", ONE), part("f", TWO)],
    "one index": [part("f", ONE, index=0, id="a"), part("f", "", index=0, id="b"), part(None, TWO, index=0)],
    "one id": [part("f", ONE, index=0, id="a"), part("f", TWO, index=1, id="a")],
    "one of each": [part("f", ONE, index=0, id="a"), part("f", "", index=0, id="a"), part("", TWO, index=0)],
    "interleaved": [part("f", index=0), part("f", index=1), part("", TWO, index=1), part("", ONE, index=0)],
    "name repeated": [part("f", ONE, index=0)] + [part("f", piece, index=1) for piece in ('{"n"', ":2}", "")],
    "id per fragment": [
        part("f", ONE, index=0),
        part("f", "", index=1, id="b"),
        part("", TWO, index=1, id="c"),
    ],
    "object arguments": [part("f", {"n": 1}, index=0), part("f", {"n": 2}, index=1)],
}


@pytest.mark.parametrize("style", TWO_CALLS)
async def test_tool_calls_are_told_apart(answer_with, style):
    reply = await answer_with(events(*TWO_CALLS[style], chunk("stop")))
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("f", ONE), ("f", TWO)]
    assert len({call.id for call in reply.tool_calls} - {""}) == 2
    assert reply.finish_reason == "tool_calls"


async def test_an_id_from_an_earlier_turn_is_replaced(answer_with):
    body = events(part("f", "", index=0, id="call_0"))
    first = await answer_with(body)
    second = await answer_with(body, messages=[first.message])
    assert first.tool_calls[0].id == "call_0" != second.tool_calls[0].id
    assert second.tool_calls[0].arguments == "{}"


@pytest.mark.parametrize(
    "body",
    [
        json.dumps({"choices": [{"message": {"content": "Hi"}}]}, indent=2),
        events(chunk(content="Hi")).replace("\n", "\r\n").replace("data: ", "data:"),
        ": keep-alive\n\nevent: message\n" + events({"choices": []}, chunk(content="Hi"), end="data: [DONE]"),
        events(chunk("stop", content="Hi"), end=""),
        events(chunk(content=[{"type": "thinking"}, {"type": "text", "text": "Hi"}])),
        events(chunk(refusal="Hi")),
    ],
)
async def test_loose_framing_and_no_usage(answer_with, body):
    pieces = []
    reply = await answer_with(body, on_text=pieces.append)
    assert (reply.text, pieces, reply.attempts) == ("Hi", ["Hi"], 1)
    assert reply.estimated and reply.input_tokens > 0 and reply.output_tokens > 0


async def test_a_kept_connection_that_the_server_closes_is_not_a_failed_attempt(api, connect):
    used = set()

    async def once_per_connection(request):
        if request.transport in used:
            request.transport.close()
        used.add(request.transport)
        return web.Response(text=events(chunk(content="Hi")))

    api.route("POST", "/chat/completions", handler=once_per_connection)
    ask = connect({"OPENAI_BASE_URL": api.url})
    assert [(await ask(MODEL)).attempts for _ in range(2)] == [1, 1]
    assert len(api.requests) == 3


async def test_a_connection_that_drops_in_the_middle_of_a_reply(api, connect):
    async def drop(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(events(chunk(content="Half"), end="").encode())
        request.transport.close()
        return response

    api.route("POST", "/chat/completions", handler=drop)
    with pytest.raises(TinsmithError, match="broke off"):
        await connect({"OPENAI_BASE_URL": api.url})(MODEL)


async def test_calls_go_through_the_proxy_except_to_loopback(api, connect, model_server, model):
    api.route("POST", "/v1/chat/completions", body=events(chunk(content="From the proxy")))
    environ = {"OPENAI_BASE_URL": "http://models.invalid/v1", "HTTP_PROXY": api.url}
    assert (await connect(environ)(MODEL)).text == "From the proxy"

    model.script(say("From the model"))
    assert (
        await connect(environ | {"OPENAI_BASE_URL": model_server.url})(model.name)
    ).text == "From the model"


async def test_reasoning_is_kept_apart_and_goes_back_to_its_author(answer_with, api):
    def detail(**fields):
        return chunk(reasoning_details=[{"type": "reasoning.text", "index": 0, **fields}])

    thinking = [
        chunk(reasoning_content="Hm"),
        chunk(reasoning_content="m."),
        detail(text="A"),
        detail(text="B"),
    ]
    body = events(*thinking, detail(signature="sig"), chunk(content="Yes"))
    reply = await answer_with(body)
    await answer_with(body, messages=[reply.message])

    assert reply.text == "Yes"
    assert api.requests[1].json["messages"][0] == {
        "role": "assistant",
        "content": "Yes",
        "reasoning_content": "Hmm.",
        "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "AB", "signature": "sig"}],
    }


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("<html>Please log in</html>", "not a chat completion: <html>Please log in"),
        ("", "not a chat completion"),
        ('{"status": "ok"}', "not a chat completion"),
        (b"data: \xff\xfe\n\n", "not a chat completion"),
        (events({"choices": "many"}), "not a chat completion"),
        (events(chunk(content=7)), "not a chat completion"),
        (events(part(None, ONE, index=0)), "without a name"),
        (events(chunk(content="Half"), end='data: {"cho'), "broke off"),
        (events(chunk(content="Half"), {"error": {"message": "GPU on fire"}}), "GPU on fire"),
        ("x" * 2**21, "more than 1 MB"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_garbage_is_a_clear_error(answer_with, monkeypatch, body, problem):
    monkeypatch.setattr(direct, "MAX_REPLY_MB", 1)
    with pytest.raises(TinsmithError) as raised:
        await answer_with(body)
    assert raised.value.code == "model_unavailable" and problem in raised.value.message


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text(), min_size=1, max_size=5), st.integers(1, 40))
async def test_where_the_network_cuts_a_stream_does_not_matter(texts, size):
    sent = [chunk(content=text) for text in texts]
    body = events(*sent).encode()

    async def packets():
        for start in range(0, len(body), size):
            yield body[start : start + size]

    assert [each async for each in direct.parse_chunks(packets())] == [*sent, direct.END]


async def test_a_proxy_asked_for_a_tunnel_is_not_shown_the_key(connect):
    asked = []

    async def refuse(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        for login in ("", "me:hunter2@"):
            environ = {"OPENAI_BASE_URL": "https://models.invalid/v1", "HTTPS_PROXY": login + address}
            with pytest.raises(TinsmithError, match="could not be reached") as failure:
                await connect({**environ, "OPENAI_API_KEY": "the-key"})(MODEL)
            assert "hunter2" not in str(failure.value.as_dict())

    assert asked and not any(b"the-key" in request for request in asked)
