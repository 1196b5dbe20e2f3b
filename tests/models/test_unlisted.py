"""Models that LiteLLM's table lacks, and the way that each call takes."""

import json

import pytest

from tests.support.model import say
from tests.support.providers import Responses
from tinsmith.errors import TinsmithError
from tinsmith.models import Models
from tinsmith.workspace.settings import Settings, parse_settings

# Tinsmith silences this when it imports LiteLLM, but pytest resets the filters for each test.
pytestmark = pytest.mark.filterwarnings("ignore:.* using the `ReadOnly` qualifier")
TOOLS = [
    {"type": "function", "function": {"name": "tree", "parameters": {"type": "object", "properties": {}}}}
]


@pytest.mark.parametrize(
    ("on_text", "billed", "cost"),
    [
        (len, {"cost": 0.25}, 0.25),
        (len, {"cost": 0}, 0),
        (None, {"cost": 0.25}, 0.25),
        (len, {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}}, 1.25),
        (len, {"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.25}}, 0.25),
        (None, {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}}, 1.25),
    ],
)
async def test_the_cost_that_openrouter_reports_is_used(connect, api, on_text, billed, cost):
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10, **billed}
    said = {"role": "assistant", "content": "Hello"}
    choice = {"index": 0, "delta" if on_text else "message": said, "finish_reason": "stop"}
    answer = json.dumps({"id": "1", "created": 1, "model": "maker/new", "choices": [choice], "usage": usage})
    api.route("POST", "/chat/completions", body=f"data: {answer}\n\ndata: [DONE]\n\n" if on_text else answer)
    ask = connect({"OPENROUTER_API_BASE": api.url, "OPENROUTER_API_KEY": "a-key"})
    assert (await ask("openrouter/maker/new", on_text=on_text)).cost == cost


@pytest.mark.parametrize(
    ("name", "own", "context"),
    [
        ("openrouter/anthropic/claude-sonnet-5.5", {}, 1_000_000),
        ("openrouter/google/gemini-3.8-flash", {}, 1_048_576),
        ("openai/responses/gpt-5.6", {}, 922_000),
        ("azure/production", {"base_model": "openai/gpt-5.6"}, 922_000),
        ("azure/production", {}, None),
    ],
)
def test_the_underlying_model_is_looked_up(name, own, context):
    facts = Models({}).facts(name, Settings(models={name: own}))
    assert facts.known_context == context
    assert bool(facts.guess_warning) == (context is None)


@pytest.mark.parametrize("name", ["azure/production", "openai/production"])
async def test_a_deployment_that_asks_for_the_responses_api_gets_it(connect, name):
    with Responses() as azure:
        key = azure.variables["AZURE_API_KEY"]
        ask = connect({**azure.variables, "OPENAI_BASE_URL": f"{azure.url}/v1", "OPENAI_API_KEY": key})
        azure.script(say("One."), say("Two."))
        replies = [await ask(name, tools=TOOLS, on_text=len) for _ in range(2)]

    assert [(reply.text, reply.attempts) for reply in replies] == [("One.", 2), ("Two.", 1)]


@pytest.mark.parametrize("on_text", [len, None])
async def test_a_deployment_is_known_by_the_model_in_its_reply(connect, api, on_text):
    said = {"role": "assistant", "content": "Hello"}
    choice = {"index": 0, "delta" if on_text else "message": said, "finish_reason": "stop"}
    answer = json.dumps({"id": "1", "created": 1, "model": "gpt-5.5", "choices": [choice]})
    body = f"data: {answer}\n\ndata: [DONE]\n\n" if on_text else answer
    api.route(
        "POST",
        "/openai/deployments/production/chat/completions",
        body=body,
        headers={"content-type": "application/json"},
    )
    ask = connect({"AZURE_API_BASE": api.url, "AZURE_API_KEY": "a-key"})

    assert (await ask("azure/production", on_text=on_text)).cost
    assert ask.models.facts("azure/production", Settings()).known_context


@pytest.mark.parametrize(
    ("url", "direct"),
    [
        ("https://api.openai.com/v1", False),
        ("https://EU.api.openai.com:443/v1", False),
        ("https://acme.openai.azure.com/openai/v1/", False),
        ("https://acme.services.ai.azure.com/openai/v1", False),
        ("https://openai.com.acme.example/v1", True),
        ("http://localhost:8080/v1", True),
    ],
)
def test_openais_own_hosts_are_never_called_directly(url, direct):
    assert Models({"OPENAI_BASE_URL": url}).is_direct("openai/gpt-5.6") == direct


@pytest.mark.parametrize("param", ["api_base", "api_key", "messages", "num_ctx"])
def test_params_that_would_not_do_what_they_say_are_refused(param):
    with pytest.raises(TinsmithError, match=param):
        parse_settings(f'[models."a/b"]\nparams = {{ {param} = "x" }}')


async def test_params_cannot_steer_litellm_itself(connect, model_server, model):
    name = model.script(say("From the server.")).name.replace("openai/", "hosted_vllm/")
    settings = Settings(models={name: {"params": {"mock_response": "From LiteLLM."}}})
    reply = await connect({"HOSTED_VLLM_API_BASE": model_server.url})(name, settings=settings)
    assert (reply.text, model.requests[0]["mock_response"]) == ("From the server.", "From LiteLLM.")
