import asyncio
import time

import pytest
from aiohttp import web

from tests.agent.steps import code, ending, for_ever, of_type, progress
from tests.improve.support import TASK
from tests.loops.support import TRIGGER, looping, tick
from tests.support.model import fail, say

A_DOLLAR_A_THOUSAND = {"input_price": 1000, "output_price": 1000}
ONE_ITEM = "export default () => ({ items: [{ key: 'a' }] });"
STUBBORN = "for (let n = 0; n < 30; n++) try { await llm(`Item ${n}`) } catch {}"


def limited(workspace, **limits):
    workspace.configure(limits=limits, models={workspace.model.name: A_DOLLAR_A_THOUSAND})


@pytest.mark.parametrize(
    ("limits", "error"),
    [({"steps": 3}, "step_limit"), ({"tokens": 250}, "token_limit"), ({"cost": 0.25}, "cost_limit")],
)
@pytest.mark.parametrize("spender", ["agent", "llm"])
def test_each_ceiling_stops_the_agent_and_its_code(workspace, limits, error, spender):
    limited(workspace, **limits)
    if spender == "llm":
        workspace.model.script(code(STUBBORN).using(90, 10))
    for_ever(workspace, lambda n: (progress(n) if spender == "agent" else say("Yes")).using(90, 10))
    run = workspace.chat("Go")

    assert (ending(run), len(workspace.model.requests)) == (("stopped", error), 3)
    assert [run["usage"][name] for name in ("steps", "tokens", "cost")] == [3, 300, pytest.approx(0.3)]


def test_by_default_the_agent_has_40_turns_and_questions_do_not_use_them_up(workspace):
    workspace.model.script(code("await Promise.all(Array.from({ length: 50 }, (_, n) => llm(`Item ${n}`)))"))
    numbers = iter(range(100))
    workspace.model.respond = lambda body: progress(next(numbers)) if "tools" in body else say("Yes")
    run = workspace.chat("Go")

    assert (ending(run), run["usage"]["steps"]) == (("stopped", "step_limit"), 40 + 50)


def test_code_that_catches_a_models_errors_cannot_ask_without_end(workspace):
    limited(workspace, steps=3)
    workspace.model.respond = fail(400)

    assert (workspace.execute(STUBBORN)["error"]["code"], len(workspace.model.requests)) == ("step_limit", 3)


@pytest.mark.parametrize(
    ("limits", "tokens", "error", "calls"),
    [({"cost": 0.05}, 100, "cost_limit", 1), ({"tokens": 9500, "cost": 99}, 1000, "token_limit", 10)],
)
def test_questions_asked_together_stop_where_they_would_in_turn(workspace, limits, tokens, error, calls):
    limited(workspace, **limits)
    workspace.model.respond = say("Yes").using(tokens - 10, 10)
    answer = workspace.execute("await Promise.all(Array.from({ length: 100 }, (_, n) => llm(`Item ${n}`)))")

    assert (answer["error"]["code"], len(workspace.model.requests)) == (error, calls)


def test_a_limit_in_dollars_that_someone_has_set_refuses_a_model_with_no_price(server):
    chat = server.workspace(TASK, limits={"cost": 100})
    by_itself, by_items = (looping(server, files, daily_cost=100) for files in ({}, {TRIGGER: ONE_ITEM}))
    improved = server.workspace(TASK)

    runs = [chat.chat("Go"), tick(by_itself), tick(by_items)]
    refused = server.http.post(f"{improved.path}/improve", json={"eval": "sum", "cost": 100})

    assert [ending(run) for run in runs] == [("stopped", "unknown_price")] * 3
    assert (refused.is_client_error, refused.json()["error"]["code"]) == (True, "unknown_price")
    assert chat.post("/evals", {"trials": 1})["success_rate"] is None
    assert not any(each.model.requests for each in (chat, by_itself, by_items, improved))


def test_the_default_cost_ceiling_counts_priced_calls_beside_unpriced_ones(workspace, models):
    unpriced = models.model().script(progress("free").using(90, 10))
    limited(workspace)
    workspace.configure(model=[unpriced.name, workspace.model.name])
    for_ever(workspace, lambda n: progress(n).using(2990, 10))
    run = workspace.chat("Go")

    assert (ending(run), len(workspace.model.requests)) == (("stopped", "cost_limit"), 2)
    assert run["usage"]["cost"] is None
    assert [note["code"] for note in run["notes"]] == ["unknown_price"]


@pytest.mark.parametrize(
    "hangs", [say("Late.").paced(delay=600), code("while (true);")], ids=["model", "code"]
)
def test_nothing_outlasts_the_wall_clock(workspace, hangs):
    limited(workspace, run_seconds=0.5, seconds=600)
    workspace.model.script(hangs.using(1, 1))

    assert ending(workspace.chat("Go")) == ("stopped", "time_limit")


def test_a_write_under_way_when_time_is_up_is_seen_to_its_end(server, workspace, api):
    async def slowly(_):
        await asyncio.sleep(2)
        return web.Response(status=201)

    api.route("POST", "/pets", handler=slowly)
    workspace.configure(allow=[f"* {api.host}"], limits={"run_seconds": 1.5})
    workspace.model.script(code(f"await fetch('{api.url}/pets', {{ method: 'POST' }})"))
    run = workspace.chat("Go")
    audit = server.http.get("/audit", params={"run": run["id"]}).json()

    assert ending(run) == ("stopped", "time_limit")
    # On a very busy machine, time may be up before the write is sent.
    assert [(row["status"], row["error"]) for row in audit] == [(201, None)] * len(api.writes)


def test_the_clock_stands_still_for_a_person_and_goes_on_from_where_it_was(server, workspace):
    workspace.model.script(code("await tinsmith.confirm('Sure?')").paced(delay=0.2), say("Done."))
    waiting = workspace.chat("Go")
    time.sleep(0.5)
    run = server.decide(waiting["approval"])
    events = server.events(run["id"])
    before, after = of_type(events, "model_call")

    assert 0.2 <= before["clock"] < after["clock"]
    assert after["clock"] - before["clock"] <= after["time"] - before["time"] - 0.5


def test_throttling_is_counted_apart_when_the_call_fails_in_the_end(server, workspace):
    workspace.model.script(fail(429, retry_after=0.1), fail(429, retry_after=9999))
    run = workspace.chat("Go")

    assert (ending(run), run["usage"]["steps"]) == (("failed", "model_throttled"), 0)
    failure = of_type(server.events(run["id"]), "model_failed")[0]
    assert run["usage"]["throttled_seconds"] == failure["throttled_seconds"] >= 0.1


def test_throttling_is_counted_when_the_wait_is_cut_short(server, workspace):
    workspace.configure(models={workspace.model.name: {"per_minute": 0.1}})
    workspace.model.script(say("Hello."))
    workspace.chat("Hi")
    workspace.configure(limits={"run_seconds": 2})
    run = workspace.chat("Again")

    assert ending(run) == ("stopped", "time_limit")
    assert run["usage"]["throttled_seconds"] > 0


def test_llm_answers_are_validated_traced_and_not_asked_again_after_a_wait(server, workspace):
    workspace.model.script(say('"maybe"'), say('"yes"'))
    source = "const a = await llm('Spam?', { schema: { enum: ['yes', 'no'] } }); await tinsmith.confirm(a); a"
    run = server.decide(workspace.execute(source)["approval"])

    assert (run["output"], run["usage"]["steps"], len(workspace.model.requests)) == ("yes", 2, 2)
