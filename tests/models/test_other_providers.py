"""The real LiteLLM, against stand-ins for two more protocols."""

import json

import pytest

from tests.support.model import call, calls, say

TOOLS = [{"type": "function", "function": {"name": "read_file", "parameters": {"type": "object"}}}]


@pytest.mark.parametrize("on_text", [len, None])
async def test_a_provider_that_speaks_openais_protocol(connect, model_server, model, on_text):
    model.script(
        calls(say("Looking."), call("read_file", path="a"), call("read_file", path="b")).using(90, 9)
    )
    ask = connect({"HOSTED_VLLM_API_BASE": model_server.url})
    reply = await ask(model.name.replace("openai/", "hosted_vllm/"), tools=TOOLS, on_text=on_text)

    assert [json.loads(each.arguments) for each in reply.tool_calls] == [{"path": "a"}, {"path": "b"}]
    assert (reply.text, reply.input_tokens, reply.output_tokens, reply.cost) == ("Looking.", 90, 9, None)


# Tinsmith silences this when it imports LiteLLM, but pytest resets the filters for each test.
@pytest.mark.filterwarnings("ignore:.* using the `ReadOnly` qualifier")
async def test_gemini_gets_its_signature_back(connect, api):
    part = {"functionCall": {"name": "read_file", "args": {"path": "a"}}, "thoughtSignature": "c2lnbmVk"}
    answer = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 90, "candidatesTokenCount": 9, "totalTokenCount": 99},
    }
    api.route("POST", "/models/{action}", body=f"data: {json.dumps(answer)}\n\n")
    ask = connect({"GEMINI_API_BASE": api.url, "GEMINI_API_KEY": "a-key-for-the-stand-in"})
    messages = [{"role": "user", "content": "Read a."}]

    reply = await ask("gemini/gemini-2.5-pro", messages=messages, tools=TOOLS, on_text=len)
    messages += [reply.message, {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "text"}]
    await ask("gemini/gemini-2.5-pro", messages=messages, tools=TOOLS, on_text=len)

    assert (reply.attempts, reply.input_tokens, reply.finish_reason) == (1, 90, "tool_calls")
    assert api.requests[1].json["contents"][1]["parts"][0]["thoughtSignature"] == "c2lnbmVk"
