import base64
import json
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.support.model import call, calls, fail, say
from tests.support.server import TOKEN, environment


@pytest.fixture(scope="module")
def node(installed):
    modules = installed("node_modules/@ag-ui/client", "npm install --prefix .tools @ag-ui/client").parents[1]
    if not shutil.which("node"):
        pytest.skip("Install Node.js.")
    command = ["node", Path(__file__).with_name("ag_ui_client.cjs")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment(NODE_PATH=str(modules)), **pipes) as process:
        yield process


@pytest.fixture
def turn(node, server, shop):
    thread = f"thread {uuid.uuid4()}"

    def turn(content=None, *, token=TOKEN, refused=False, **more):
        place = {"url": f"{server.url}{shop.path}/ag-ui", "token": token, "thread": thread}
        print(json.dumps({**place, "content": content, **more}), file=node.stdin, flush=True)
        seen = json.loads(node.stdout.readline())
        assert bool(seen["thrown"]) == refused, seen["thrown"]
        return seen

    return turn


def answer(seen, status="resolved", **payload):
    return [{"interruptId": seen["interrupts"][0]["id"], "status": status, "payload": payload}]


def gist(seen):
    return [
        (each["role"], each.get("content"), *(made["function"]["name"] for made in each.get("toolCalls", ())))
        for each in seen["messages"]
    ]


def test_the_client_rebuilds_the_thread_and_sends_it_back(shop, turn):
    shop.model.script(calls(say("Looking."), call("listPets")), say("Rex."), say("Only Rex."))

    first = turn("Pets?")
    turn("Any more?")

    assert gist(first) == [
        ("user", "Pets?"),
        ("assistant", "Looking.", "listPets"),
        ("tool", '["Rex"]'),
        ("assistant", "Rex."),
    ]
    assert first["events"][-1]["outcome"] == {"type": "success"}
    sent = shop.model.requests[-1]["messages"][1:]
    assert [each["content"] for each in sent] == ["Pets?", "Looking.", '["Rex"]', "Rex.", "Any more?"]
    assert sent[1]["tool_calls"][0]["id"] == sent[2]["tool_call_id"]


def test_a_caller_resumes_once_someone_else_has_approved(server, shop, turn, new_caller):
    shop.model.script(calls(call("addPet", name="Tom"), call("listPets")), say("Tom is in."))
    token = new_caller()

    asked = turn("Add Tom", token=token)
    [interrupt] = asked["interrupts"]
    assert interrupt["toolCallId"] == asked["messages"][1]["toolCalls"][0]["id"]
    assert "403" in turn(token=token, resume=answer(asked, approved=True), refused=True)["thrown"]
    assert "404" in turn(token=new_caller(), resume=answer(asked), refused=True)["thrown"]
    assert turn(token=token, resume=answer(asked))["interrupts"] == [interrupt]
    assert shop.api.writes == []

    server.decide(interrupt["metadata"]["approval"])
    done = turn(token=token, resume=answer(asked))

    assert gist(done)[1] == ("assistant", None, "addPet", "listPets")
    assert sorted(gist(done)[2:]) == [
        ("assistant", "Tom is in."),
        ("tool", '["Rex"]'),
        ("tool", '{"added":true}'),
    ]
    assert (done["interrupts"], len(shop.api.writes)) == ([], 1)


@pytest.mark.parametrize("approved", [True, False])
def test_an_admin_answers_in_the_thread(shop, turn, approved):
    shop.model.script(call("addPet", name="Tom"), say("Noted."))

    done = turn(resume=answer(turn("Add Tom"), approved=approved, reason="Too many pets"))

    assert ("Too many pets" in gist(done)[2][1]) != approved
    assert len(shop.api.writes) == approved


def test_giving_up_cancels_the_run_and_the_thread_goes_on(server, shop, turn):
    shop.model.script(call("addPet", name="Tom"), say("As you wish."))
    asked = turn("Add Tom")

    done = turn("Never mind", resume=answer(asked, "cancelled"))

    assert server.run(asked["events"][-1]["result"]["run"])["status"] == "cancelled"
    assert gist(done)[-1] == ("assistant", "As you wish.")
    assert [each["role"] for each in shop.model.requests[-1]["messages"][2:]] == ["assistant", "tool", "user"]
    assert shop.api.writes == []


def test_a_failed_run_is_a_run_error(shop, turn):
    shop.model.script(fail(400, message="No such luck"))

    last = turn("Hello")["events"][-1]

    assert last["type"] == "RUN_ERROR"
    assert "No such luck" in last["message"]


def test_callers_with_one_thread_id_share_no_files(server, shop, turn, new_caller):
    shop.model.script(call("total", path="data/sales.csv"), say("5."))
    shop.model.script(call("cat", path="data/sales.csv"), say("None."))
    source = {"type": "data", "mimeType": "text/csv", "value": base64.b64encode(b"a,b\nRex,5").decode()}
    ada, bob = new_caller(), new_caller()

    hers = turn([{"type": "document", "source": source, "metadata": {"filename": "sales.csv"}}], token=ada)
    his = turn("Show the sales", token=bob)

    [report] = hers["events"][-1]["result"]["files"]
    with server.client(ada) as as_ada, server.client(bob) as as_bob:
        assert as_ada.get(report["url"]).text == "Total: 5"
        assert as_bob.get(report["url"]).status_code == 404
    assert "not_found" in gist(his)[2][1]


def test_a_file_by_url_is_refused_and_not_fetched(shop, turn):
    part = {"type": "document", "source": {"type": "url", "value": f"{shop.api.url}/pets"}}

    assert "bad_file" in turn([part], refused=True)["thrown"]
    assert shop.api.requests == []


def test_a_caller_may_withdraw_their_own_write(server, shop, turn, new_caller):
    shop.model.script(call("addPet", name="Tom"))
    token = new_caller()

    done = turn(token=token, resume=answer(turn("Add Tom", token=token), approved=False))

    assert done["events"][-1]["outcome"] == {"type": "cancelled"}
    assert server.http.get("/approvals", params={"run": done["events"][-1]["result"]["run"]}).json() == []
