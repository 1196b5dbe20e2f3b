import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.people.staff import Person, code_of, released
from tests.support.model import call, say
from tests.support.server import eventually


@pytest.fixture
def priced(server):
    """Each model call below costs 25 cents."""
    workspace = released(server)
    workspace.configure(models={workspace.model.name: {"input_price": 2500, "output_price": 0}})
    return workspace


def test_a_rate_limit_is_exact_and_each_persons_own(server, priced):
    gateway = Person(server, priced, "gateway", per_minute=3)
    ann, bob = {"X-Tinsmith-User": "ann"}, {"X-Tinsmith-User": "bob"}

    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda _: gateway.add(headers=ann), range(8)))

    refused = [answer for answer in answers if not answer.is_success]
    assert [code_of(answer) for answer in refused] == [(429, "rate_limit")] * 5
    assert all(1 <= int(answer.headers["Retry-After"]) <= 20 for answer in refused)
    assert len(gateway.http.get("/runs", headers=ann).json()) == 3
    assert gateway.add(headers=bob).is_success


def test_one_run_cannot_spend_past_the_limit(server, priced):
    priced.model.respond = lambda body: call("add", a=len(body["messages"]), b=1).using(100, 10)
    ann = Person(server, priced, daily_cost=0.5)

    run = ann.chat().json()

    assert (run["status"], run["error"]["code"]) == ("stopped", "spending_limit")
    assert len(priced.model.requests) == 2
    assert ann.http.get("/me").json()["spent_today"] == 0.5
    assert code_of(ann.chat()) == (429, "spending_limit")

    priced.model.respond = say("Hello.").using(100, 10)
    assert Person(server, priced, daily_cost=0.5).chat().json()["status"] == "succeeded"
    raised = Person(server, priced, name=ann.name, daily_cost=1)
    assert raised.chat().json()["status"] == "succeeded"
    assert raised.http.get("/me").json()["spent_today"] == 0.75


def test_a_model_with_no_price_is_closed_to_those_with_a_limit(server):
    workspace = released(server)
    workspace.model.respond = say("Hello.")
    limited = Person(server, workspace, daily_cost=100)

    assert limited.chat().json()["error"]["code"] == "unknown_price"
    assert workspace.model.requests == []
    assert limited.add().json()["result"] == 3
    assert Person(server, workspace).chat().json()["status"] == "succeeded"


def test_a_call_that_is_cancelled_counts_by_its_prompt(server, priced):
    never = threading.Event()
    priced.model.respond = say("Hello.", hold=never)
    ann = Person(server, priced, daily_cost=0.5)

    with ThreadPoolExecutor(1) as threads:
        chat = threads.submit(ann.chat)
        eventually(lambda: priced.model.requests)
        [begun] = ann.http.get("/runs").json()
        ann.http.post(f"/runs/{begun['id']}/cancel").raise_for_status()
        run = chat.result().json()
    never.set()

    assert run["status"] == "cancelled"
    assert ann.http.get("/me").json()["spent_today"] == run["usage"]["cost"] > 0.5
    assert code_of(ann.chat()) == (429, "spending_limit")
