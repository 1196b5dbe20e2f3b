"""What the harness adds to 200 trials whose model takes 100 ms a call.

Each trial has generated inputs, three model calls, two tool calls and a check in the sandbox. It is set
against the same conversations as plain chats, which is the agent without the harness, and against the
model's time alone.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.harness import Ratio, medians
from tests.evals.support import READ, agent, an_eval
from tests.support.model import ModelServer, call
from tests.support.server import Server

TRIALS, AT_ONCE, CALLS, MODEL_SECONDS = 200, 4, 3, 0.1


def measure() -> list[Ratio]:
    with (
        tempfile.TemporaryDirectory() as folder,
        ModelServer() as models,
        Server(Path(folder) / "home", models) as server,
        ThreadPoolExecutor(AT_ONCE) as callers,
    ):
        workspace = server.workspace(an_eval() | {"data/secret.txt": "123456789"})
        respond = agent(call("tree"), READ)
        workspace.model.respond = lambda body: respond(body).paced(delay=MODEL_SECONDS)

        def evaluate(trials: int = TRIALS) -> None:
            assert workspace.post("/evals", {"trials": trials, "at_once": AT_ONCE})["passed"] == trials

        def chat(trials: int = TRIALS) -> None:
            runs = callers.map(workspace.chat, ["What is the number?"] * trials)
            assert all(run["usage"]["steps"] == CALLS for run in runs)

        evaluate(AT_ONCE)
        chat(AT_ONCE)
        harness, plain = medians(evaluate, chat, rounds=2)
    model = TRIALS * CALLS * MODEL_SECONDS / AT_ONCE
    return [
        Ratio(
            "an eval, against plain chats", harness / plain, f"{harness:.1f} s, {plain:.1f} s", at_most=1.1
        ),
        Ratio("an eval, against its model alone", harness / model, f"{harness:.1f} s, {model:.1f} s"),
    ]
