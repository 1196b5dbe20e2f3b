"""What a late step of a conversation costs the server, against an early one.

The cost is the server's own CPU time, on all of its threads, so the scripted model's is left out. The model's
context is large enough that nothing is shortened: step 200 sends all 199 before it.
"""

import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from bench.harness import Ratio
from tests.support.model import ModelServer, call, say
from tests.support.server import Server

STEPS = 200
ROUNDS = 7
OUTPUT_BYTES = 1000


def measure() -> list[Ratio]:
    with (
        tempfile.TemporaryDirectory() as folder,
        ModelServer() as models,
        Server(Path(folder, "home"), models) as server,
    ):
        files = {f"data/{n}.txt": f"{n:09}\n" * (OUTPUT_BYTES // 10) for n in range(STEPS + 1)}
        workspace = server.workspace(files, limits={"steps": 2 * STEPS, "tokens": 10**9})
        workspace.configure(models={workspace.model.name: {"context": 1_000_000}})
        cpu = _cpu_clock(server.process.pid)
        return [
            _ratio("step 200 of a run against step 1", _steps, workspace, cpu),
            _ratio("message 200 of a conversation against message 1", _messages, workspace, cpu),
        ]


def _ratio(name, converse, workspace, cpu) -> Ratio:
    first, last = map(statistics.median, zip(*(converse(workspace, cpu) for _ in range(ROUNDS)), strict=True))
    return Ratio(name, last / first, f"{last * 1000:.1f} ms against {first * 1000:.1f} ms of CPU", at_most=3)


def _steps(workspace, cpu):
    """A step runs from one request to the model to the next: a reply, a tool call, and the next prompt."""
    marks = []

    def respond(_body):
        marks.append(cpu())
        workspace.model.requests.clear()
        return call("cat", path=f"data/{len(marks)}.txt") if len(marks) <= STEPS else say("Done.")

    workspace.model.respond = respond
    assert workspace.chat("Read every file.")["usage"]["steps"] == STEPS + 1
    costs = [after - before for before, after in pairwise(marks)]
    return costs[0], costs[-1]


def _messages(workspace, cpu):
    workspace.model.respond = say("A" * OUTPUT_BYTES)
    conversation, costs = None, []
    for number in range(STEPS):
        before = cpu()
        run = workspace.chat(f"Question {number}", conversation=conversation)
        costs.append(cpu() - before)
        assert run["status"] == "succeeded"
        conversation = run["conversation"]
        workspace.model.requests.clear()
    return costs[0], costs[-1]


def _cpu_clock(pid: int):
    """Linux's id for a process's CPU clock. /proc counts in ticks of 10 ms, too coarse for one step."""
    return lambda: time.clock_gettime((~pid << 3) | 2)
