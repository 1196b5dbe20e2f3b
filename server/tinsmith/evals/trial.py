"""One trial: the inputs of a seed, a worker's attempt in a layer of its own, and the check."""

import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

import orjson

from tinsmith.agent import loop
from tinsmith.agent.conversation import ChatInput
from tinsmith.agent.model_caller import ModelCaller
from tinsmith.errors import TinsmithError, Unavailable
from tinsmith.evals.inputs import Generated, layer_of, prepare
from tinsmith.evals.judge import CHECK, GENERATE, requests_of, require_loadable, run_check, run_script
from tinsmith.evals.local_api import serving, with_address
from tinsmith.evals.shapes import Checked, TrialInput
from tinsmith.home import Home
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Run
from tinsmith.tools.context import open_context
from tinsmith.tools.sandbox import discard_layer


@dataclass(frozen=True)
class Task:
    trial: TrialInput
    message: str
    api: str | None
    """The URL of the trial's local API, if it has one."""


Worker = Callable[[Home, RunLog, Task], Awaitable[object]]
"""What does a trial's task. Like any run's driver, it continues from the events, and gives the output."""


def discard(home: Home, run: Run) -> None:
    """Discard the layer and the processes of a trial that has ended."""
    if keep := home.trial_keeps.pop(run.id, None):
        keep(run)
    discard_layer(home, run.workspace, run.id)


async def drive(workers: Mapping[str, Worker], home: Home, log: RunLog, given: TrialInput) -> object:
    run, api = log.run, None
    generated = await prepare(home, log, given.eval, given.seed, inputs_of(run))
    async with AsyncExitStack() as stack:
        if generated.api:
            before = next((rule.removeprefix("* ") for rule in run.terms.allow), None)
            api = await stack.enter_async_context(serving(generated.api, before))
            run.terms = run.terms.model_copy(update={"allow": (f"* {api}",)})
        task = Task(given, with_address(given.eval.task, api), api)
        if place := home.trial_places.get(run.id):
            await place.work()
        if log.calls_begun <= {GENERATE} and not run.usage.steps:
            run.created = time.time()  # neither its inputs nor its wait in the queue count against it
        run.output = await workers[given.worker](home, log, task)
        # A live trial's check may read what the next one would write.
        if place and run.terms.writes != "send":
            place.leave()
        # A worker's own gates do not decide a trial.
        run.verdict = "unchecked"
        if "check.js" in given.eval.scripts and run.error is None:
            run.verdict = log.record(await _check(home, log, task, generated)).verdict
    return run.output


def inputs_of(trial: Run) -> str:
    """The name of the layer that holds its inputs, which lies just below its own."""
    return trial.terms.layers[-2]


async def _check(home: Home, log: RunLog, task: Task, generated: Generated) -> Checked:
    run, context = log.run, await open_context(home, log, CHECK, "check.js")
    mounts = {**context.mounts, "@input": layer_of(home, run.workspace, inputs_of(run)).own}
    seen = {"output": run.output, "requests": requests_of(log)}
    known = {"expected": generated.expected, "seed": task.trial.seed, "api": task.api}
    judged = await run_check(replace(context, mounts=mounts), task.trial.eval.path("check.js"), seen | known)
    if judged.verdict == "unchecked" and not judged.crash:
        raise Unavailable("check_failed", str(judged.reason))
    # A crash counts against its trial, unless it turns out that the check crashes on every answer.
    verdict = "rejected" if judged.crash else judged.verdict
    return Checked(verdict=verdict, reasons=[judged.reason] if judged.reason else [], crash=judged.crash)


async def agent(home: Home, log: RunLog, task: Task) -> str:
    return await loop.drive(home, log, ChatInput(message=task.message))


async def solution(home: Home, log: RunLog, task: Task) -> object:
    context = await open_context(home, log, "solution", "solution.js", ModelCaller(home, log).llm)
    path = task.trial.eval.path("solution.js")
    result = await run_script(context, path, {"seed": task.trial.seed, "api": task.api})
    if result.error:
        raise TinsmithError(**result.error.model_dump())
    return result.result


async def solution_as_text(home: Home, log: RunLog, task: Task) -> str:
    """The output of `solution.js` as text, as an agent would give it."""
    output = await solution(home, log, task)
    return "" if output is None else orjson.dumps(output).decode()


async def nothing(home: Home, log: RunLog, task: Task) -> str:
    await require_loadable(await open_context(home, log, CHECK, "check.js"), task.trial.eval.path("check.js"))
    return ""
