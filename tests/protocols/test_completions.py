import base64
import json
import re
import threading

import httpx2
import openai
import pytest

from tests.support.model import call, calls, fail, say
from tests.support.server import TOKEN, eventually

either_way = pytest.mark.parametrize("stream", [False, True])


def client_of(server, token=TOKEN):
    http = httpx2.Client(trust_env=False, verify=False)
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=token, http_client=http)


def user(content):
    return {"role": "user", "content": content}


def reply(client, workspace, messages, stream=False):
    """The answer's text, which also joins the history, as in a chat UI."""
    answer = client.chat.completions.create(model=workspace.id, messages=messages, stream=stream)
    if stream:
        text = "".join(chunk.choices[0].delta.content or "" for chunk in answer)
    else:
        text = answer.choices[0].message.content
    messages.append({"role": "assistant", "content": text})
    return text


def test_a_caller_lists_only_their_own_models(server, shop, workspace, new_caller):
    client = client_of(server, new_caller())

    assert [model.id for model in client.models.list()] == [shop.id]
    assert client.models.retrieve(shop.id).id == shop.id
    with pytest.raises(openai.NotFoundError):
        reply(client, workspace, [user("Hello")])


def test_an_answer_counts_every_model_call(server, shop):
    for _ in range(2):
        shop.model.script(calls(say("Looking."), call("listPets")).using(10, 2), say("Rex.").using(20, 3, 8))
    completions, request = client_of(server).chat.completions, {"model": shop.id, "messages": [user("Pets?")]}

    whole = completions.create(**request)
    with completions.stream(**request, stream_options={"include_usage": True}) as stream:
        streamed = stream.get_final_completion()

    assert whole.choices[0].message.content == "Rex."
    assert streamed.choices[0].message.content == "Looking.\n\nRex."
    for answer in (whole, streamed):
        assert (answer.choices[0].finish_reason, server.run(answer.id)["output"]) == ("stop", "Rex.")
        assert (answer.usage.prompt_tokens, answer.usage.total_tokens) == (30, 35)
        assert answer.usage.prompt_tokens_details.cached_tokens == 8


def test_history_comes_from_the_client_which_cannot_speak_as_the_operator(server, shop):
    shop.model.script(say("Ada."))
    earlier = [user("I am Ada."), {"role": "assistant", "content": "Hello."}]

    reply(client_of(server), shop, [{"role": "system", "content": "Be terse."}, *earlier, user("Who am I?")])

    system, theirs, *rest = shop.model.requests[0]["messages"]
    assert "Be kind to pets." in system["content"]
    assert (theirs["role"], theirs["content"].splitlines()[-1]) == ("user", "Be terse.")
    assert rest == [*earlier, user("Who am I?")]


@either_way
def test_the_message_after_a_wait_takes_that_run_up(server, shop, new_caller, stream):
    shop.model.script(call("addPet", name="Tom"), say("Tom is in."), say("You are welcome."))
    client, messages = client_of(server, new_caller()), [user("Add Tom")]

    waiting = reply(client, shop, messages, stream)
    assert f"Waiting for approval: POST {shop.api.url}/pets" in waiting
    messages.append(user("Yes, I approve"))
    assert reply(client, shop, messages, stream) == waiting
    messages.append(user("And now?"))
    with pytest.raises(openai.NotFoundError):
        reply(client_of(server, new_caller()), shop, messages, stream)
    assert shop.api.writes == []

    server.http.post(f"/approvals/{re.search(r'ask_[0-9a-f]+', waiting)[0]}", json={"decision": "once"})

    assert reply(client, shop, messages, stream) == "Tom is in."
    assert reply(client, shop, [*messages, user("Thanks")], stream) == "You are welcome."
    assert len(shop.api.writes) == 1


@either_way
def test_a_failed_run_is_an_error_that_the_client_does_not_retry(server, shop, stream):
    shop.model.script(fail(400, message="No such luck"))

    with pytest.raises(openai.APIError, match="No such luck") as raised:
        reply(client_of(server), shop, [user("Hello")], stream)

    assert raised.value.type == "server_error"
    assert len(shop.model.requests) == 1


def test_a_limit_ends_the_answer_as_length(server):
    workspace = server.workspace(limits={"steps": 1})
    workspace.model.script(call("tree"))

    choice = client_of(server).chat.completions.create(model=workspace.id, messages=[user("Go")]).choices[0]

    assert choice.finish_reason == "length"
    assert "steps" in choice.message.content


@pytest.mark.parametrize(
    "wrong",
    [
        {"n": 2},
        {"response_format": {"type": "json_object"}},
        {"messages": [{"role": "assistant", "content": "Hello"}]},
        {"messages": [user([{"type": "file", "file": {"file_id": "file-1"}}])]},
        {"messages": [user([{"type": "file", "file": {"file_data": "not base64!"}}])]},
    ],
)
def test_what_cannot_be_honoured_is_refused(server, shop, wrong):
    with pytest.raises(openai.BadRequestError) as raised:
        client_of(server).chat.completions.create(**{"model": shop.id, "messages": [user("Hi")], **wrong})

    assert raised.value.type == "invalid_request_error"


def test_the_guards_refusal_has_the_protocols_shape(server):
    with pytest.raises(openai.AuthenticationError) as raised:
        client_of(server, "wrong").models.list()

    assert (raised.value.type, raised.value.code) == ("authentication_error", "unauthorized")


def test_a_file_goes_in_and_a_report_comes_out_and_stays(server, shop, new_caller):
    shop.model.script(call("total", path="data/sales.csv"), say("It is 5."))
    shop.model.script(call("cat", path="data/report.md"), say("Read."))
    data = "data:text/csv;base64," + base64.b64encode(b"pet,price\nRex,2\nTom,3\n").decode()
    token = new_caller()
    messages = [user([{"type": "file", "file": {"filename": "sales.csv", "file_data": data}}])]

    answer = reply(client_of(server, token), shop, messages)
    reply(client_of(server, token), shop, [*messages, user("Read it back")])

    assert shop.model.requests[0]["messages"][-1] == user("[Attached: data/sales.csv (22 bytes)]")
    [(name, url)] = re.findall(r"\[(.*)\]\((.*)\)", answer)
    with server.client(token) as http:
        assert (name, http.get(url).text) == ("data/report.md", "Total: 5")
    assert "Total: 5" in shop.model.requests[-1]["messages"][-1]["content"]


def test_hanging_up_stops_the_agent(server, workspace):
    hold = threading.Event()
    workspace.model.script(say("Late.").paced(hold=hold))
    try:
        request = {"model": workspace.id, "messages": [user("Go")], "stream": True}
        with client_of(server).chat.completions.create(**request) as stream:
            run = next(stream).id

        assert eventually(lambda: server.run(run)["status"] == "cancelled")
    finally:
        hold.set()


def test_a_gateways_chat_queues_behind_its_wait_and_keeps_the_clients_history(server, shop):
    shop.model.script(call("addPet", name="Tom"), say("Tom is in."), say("Hello."))
    body = {"name": f"ui-{shop.id}", "role": "gateway", "workspaces": [shop.id]}
    client = client_of(server, server.http.post("/tokens", json=body).json()["token"]).with_options(
        default_headers={"X-Tinsmith-User": "ada", "X-Tinsmith-Conversation": "chat 1"}
    )
    waiting = reply(client, shop, [user("Add Tom")])

    edited = [user("Say hello")]
    assert "Waiting for an earlier run" in reply(client, shop, edited)
    server.http.post(f"/approvals/{re.search(r'ask_[0-9a-f]+', waiting)[0]}", json={"decision": "once"})

    assert eventually(lambda: reply(client, shop, [*edited, user("And now?")]) == "Hello.")
    assert shop.model.requests[-1]["messages"][1:] == [user("Say hello")]


def test_an_answer_that_was_begun_again_is_streamed_once(server, shop):
    listening = threading.Event()
    shop.model.script(say("Hello, you", cut_after=1, hold=listening), say("Help is here"))
    body = {"model": shop.id, "messages": [{"role": "user", "content": "Hi"}], "stream": True}

    with server.http.stream("POST", "/v1/chat/completions", json=body) as response:
        listening.set()
        chunks = [json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: {")]

    said = "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)
    assert (said.count("Help is here"), said.endswith("Help is here")) == (1, True)
