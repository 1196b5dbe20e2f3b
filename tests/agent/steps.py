"""What the tests of the agent say again and again."""

import itertools

from tests.support.model import call


def code(source):
    return call("execute_code", code=source)


def for_ever(workspace, step):
    """The model answers call number n, from 0, with `step(n)`."""
    numbers = itertools.count()
    workspace.model.respond = lambda _: step(next(numbers))


def progress(number):
    return call("write", path=f"note{number}.md", content="x")


def ending(run):
    return run["status"], run["error"] and run["error"]["code"]


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def last_message(workspace):
    return workspace.model.requests[-1]["messages"][-1]["content"]


def exact_prompts(server, run):
    """The prompt of each of a run's model calls, as the server reconstructs it."""
    calls = (event for event in server.events(run["id"]) if event["type"] in ("model_call", "model_failed"))
    return [server.http.get(f"/runs/{run['id']}/prompts/{event['seq']}").json() for event in calls]
