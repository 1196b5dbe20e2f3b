import pytest

from tests.support.model import say
from tinsmith.errors import TinsmithError
from tinsmith.models import structured

VERDICT = {"type": "object", "properties": {"score": {"type": "integer"}}, "required": ["score"]}


@pytest.fixture
def question(ask, model):
    def question(schema):
        return structured.ask(lambda messages: ask(model.name, messages=messages), "Judge {this}.", schema)

    return question


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (None, "Plain ```text```", "Plain ```text```"),
        (VERDICT, 'Here you are:\n```json\n{"score": 3}\n```\nAnything else?', {"score": 3}),
        (VERDICT, '<think>{"score": 1}?</think>\n{"score": 3}', {"score": 3}),
        ({"type": "array"}, '["```1```"]', ["```1```"]),
        ({"type": "boolean"}, "false", False),
        ({}, "null", None),
    ],
)
async def test_answers(question, model, schema, text, value):
    model.script(say(text))
    assert await question(schema) == value
    assert model.requests[0]["messages"][0]["content"].startswith("Judge {this}.")


async def test_the_model_is_told_what_was_wrong(question, model):
    model.script(say("Three."), say('{"score": "3"}'), say('{"score": 3}'))
    assert await question(VERDICT) == {"score": 3}
    corrections = [request["messages"][-1]["content"] for request in model.requests[1:]]
    assert "not JSON" in corrections[0] and "at /score" in corrections[1]


@pytest.mark.parametrize(
    ("schema", "step", "calls"),
    [
        (VERDICT, say("{}"), 3),
        ({"type": "number"}, say("NaN"), 3),
        (None, say("Ha", finish_reason="length"), 1),
    ],
)
async def test_a_wrong_or_unfinished_answer_is_never_returned(question, model, schema, step, calls):
    model.respond = lambda _: step
    with pytest.raises(TinsmithError) as raised:
        await question(schema)
    assert (raised.value.code, len(model.requests)) == ("bad_answer", calls)


async def test_a_bad_schema_costs_no_call_and_fetches_nothing(question, model, api, tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    outside = [{"$ref": f"{api.url}/schema.json"}, {"$ref": (tmp_path / "schema.json").as_uri()}]
    for schema in [{"type": "text"}, "string", *outside]:
        with pytest.raises(TinsmithError) as raised:
            await question(schema)
        assert raised.value.code == "bad_schema"
    assert model.requests == api.requests == []
