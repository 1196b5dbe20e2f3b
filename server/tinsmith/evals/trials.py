"""Running trials under a parent run. Asked again after a restart, it repeats none that has ended."""

import asyncio
import hashlib
import itertools
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Self, TypeVar

from tinsmith.agent.model_caller import ModelCaller
from tinsmith.checks import is_own_fault
from tinsmith.errors import Conflict, NotFound, TinsmithError, Unavailable
from tinsmith.evals.critic import criticise
from tinsmith.evals.definition import Eval
from tinsmith.evals.inputs import discard_inputs, inputs_name, prepare
from tinsmith.evals.path import cause_of, duration_of, judge_path, traced_calls
from tinsmith.evals.shapes import (
    APART,
    TRIAL,
    Arm,
    Assignment,
    Checked,
    TrialEnded,
    TrialInput,
    TrialResult,
    TrialWaiting,
    Vetted,
)
from tinsmith.evals.trial import discard, inputs_of
from tinsmith.home import Home
from tinsmith.runs.events import Requested
from tinsmith.runs.log import RunLog
from tinsmith.runs.place import Place
from tinsmith.runs.shapes import Note, Run
from tinsmith.store.tables.runs import runs

T = TypeVar("T")
Keep = Callable[[Run], None]
SEEDS_VETTED = 3
_NOTHING = Arm(name="doing nothing", worker="nothing")
_SOLUTION = Arm(name="solution.js", worker="solution")
_SOLUTION_AS_TEXT = Arm(name="solution.js, as text", worker="solution_as_text")
_INPUTS = " What is in input/ is laid over the workspace: input/data/a.csv is data/a.csv."


class Trials:
    """Runs and vets the trials of one parent run. Leaving it discards their inputs."""

    def __init__(
        self, home: Home, parent: RunLog, *, at_once: int = 4, critic: bool = True, fresh: bool = False
    ) -> None:
        """With `fresh`, trials that the parent already has are run again, under other ids."""
        self._home = home
        self._parent = parent
        self._critic = ModelCaller(home, parent) if critic else None
        # The next trials make their inputs while others work, so that the model is never idle.
        self._preparing, self._working = asyncio.Semaphore(at_once), asyncio.Semaphore(at_once)
        # Few evals at a time, so that the pool still has each one's processes for its next seed.
        self._vetting = asyncio.Semaphore(at_once)
        ended = [] if fresh else _standing_results(parent)
        self._ended = {(result.eval, result.arm, result.seed): result for result in ended}
        self._salt = len(parent.events) if fresh else None
        self._earlier: dict[str, Run] = {}
        self._inputs: set[str] = set()

    async def __aenter__(self) -> Self:
        if self._parent.resumed:
            await self._home.runner.end_abandoned()
        children = await self._home.run_store.select(
            runs.c.parent == self._parent.run.id, runs.c.kind == TRIAL.name
        )
        self._earlier = {run.id: run for run in children}
        for run in children:
            if run.finished:
                discard(self._home, run)
        self._inputs = {inputs_of(run) for run in children}
        return self

    async def __aexit__(self, *_: object) -> None:
        if not self._home.runner.leaving:  # or its trials go on elsewhere
            for name in self._inputs:
                discard_inputs(self._home, self._parent.run.workspace, name)

    async def vet(self, eval_: Eval, seeds: Sequence[int]) -> str | None:
        """Why the eval is broken, if it is: its check must reject doing nothing, and approve its solution."""
        earlier = self._vettings(eval_)
        if earlier and not earlier[-1].broken:  # a broken one may have been mended since
            return None
        vetted = Vetted(eval=eval_.name, broken=eval_.flaw)
        async with self._vetting:
            for seed in seeds[: SEEDS_VETTED if "generate.js" in eval_.scripts else 1]:
                if "check.js" in eval_.scripts and not vetted.broken:
                    idle = result_of(await self._attempt(eval_, seed, _NOTHING))
                    vetted.crash_on_nothing = idle.reasons[0] if idle.crash else None
                    vetted.broken = await self._flaw(eval_, seed, idle)
        return self._parent.record(vetted).broken

    def ended(self, eval_: Eval, seed: int, arm: str) -> TrialResult | None:
        return self._ended.get((eval_.name, arm, seed))

    async def one(self, eval_: Eval, seed: int, arm: Arm, keep: Keep | None = None) -> TrialResult:
        """Run a trial, unless it has ended already, and give its result.

        `keep` may take what it wants from the trial's layer, which is named by the run's id.
        """
        key = eval_.name, arm.name, seed
        if key not in self._ended:
            log = await self._attempt(eval_, seed, arm, keep)
            result = result_of(log)
            if self._critic and eval_.rubric and log.run.status == "succeeded":
                result.opinion = await criticise(
                    self._critic, self._parent, eval_.rubric, log, traced_calls(log)
                )
            self._ended[key] = self._parent.record(TrialEnded(result=result)).result
        return self._ended[key]

    def discard_inputs(self, eval_: Eval, seed: int) -> None:
        """Discard a seed's inputs early, to save disk space. No trial of that seed may be running."""
        if "generate.js" in eval_.scripts:
            parent = self._parent.run
            discard_inputs(self._home, parent.workspace, inputs_name(parent.id, eval_, seed))

    def _vettings(self, eval_: Eval) -> list[Vetted]:
        return [each for each in self._parent.of(Vetted) if each.eval == eval_.name]

    async def _flaw(self, eval_: Eval, seed: int, idle: TrialResult) -> str | None:
        if idle.error:
            return idle.error.message
        if idle.verdict == "approved":
            return f"The check approves doing nothing (seed {seed})."
        if "solution.js" not in eval_.scripts:
            return idle.reasons[0] if is_own_fault(idle.crash) else None
        log = await self._attempt(eval_, seed, _SOLUTION)
        solved = result_of(log)
        if solved.error:
            hint = _INPUTS if getattr(solved.error, "about", "").startswith("input") else ""
            return f"solution.js failed (seed {seed}): {solved.error.message}{hint}"
        if solved.success:
            return None
        # A check may be written for a workflow's context, or for an agent's answer, which is text.
        if not isinstance(log.run.output, str):
            as_text = await self._attempt(eval_, seed, _SOLUTION_AS_TEXT)
            if as_text.run.verdict == "approved":
                return None
        fails = "cannot judge" if solved.crash else "rejects"
        return f"The check {fails} solution.js (seed {seed}): {' '.join(solved.reasons)}"

    async def _attempt(self, eval_: Eval, seed: int, arm: Arm, keep: Keep | None = None) -> RunLog:
        """Run a trial to its end, and give its log.

        One that was cut short starts again, under its next id.
        """
        for attempt in itertools.count(1):
            run = self._new_run(eval_, seed, arm, attempt)
            earlier = self._earlier.pop(run.id, None)
            if not (earlier and earlier.finished):
                if keep:
                    self._home.trial_keeps[run.id] = keep
                await self._see_through(earlier or run, begun=earlier is not None)
            log = await self._home.run_store.load(run.id)
            # Judged only now, since another replica may still have been ending it when this one looked.
            if earlier is None or not self._starts_again(log):
                break
        return log

    def _starts_again(self, log: RunLog) -> bool:
        """Whether a trial was cut short and may run again. It may not once it has sent a write."""
        run = log.run
        if not _was_cut_short(run):
            return False
        if run.terms.writes == "send" and _has_written(log):
            message = f"Trial {run.id} was cut short after a write, so it is neither run again nor scored."
            self._parent.note(Note(code="not_resumed", message=message))
            return False
        return True

    def _new_run(self, eval_: Eval, seed: int, arm: Arm, attempt: int) -> Run:
        parent = self._parent.run
        # Trials that met a broken check are not found again, since they say nothing of the mended one.
        salt = self._salt or sum(bool(each.broken) for each in self._vettings(eval_)) or None
        digest = hashlib.sha256(repr((eval_.name, arm.name, seed, attempt, salt)).encode()).hexdigest()
        run_id, inputs = f"{parent.id}-{digest[:12]}", inputs_name(parent.id, eval_, seed)
        self._inputs.add(inputs)
        assignment = arm.model_dump(include=set(Assignment.model_fields))
        return TRIAL.new(
            TrialInput(eval=eval_, seed=seed, arm=arm.name, **assignment),
            id=run_id,
            workspace=parent.workspace,
            release=arm.release,
            caller=parent.caller,
            parent=parent.id,
            terms=arm.terms.model_copy(update={"layers": (*arm.terms.layers, inputs, run_id)}),
        )

    async def _see_through(self, run: Run, *, begun: bool) -> None:
        home, log = self._home, RunLog(self._home.run_store, run)
        place = home.trial_places[run.id] = Place(self._preparing, self._working)
        # A live trial's inputs are made in its turn, since they may read what other trials write.
        early = not begun and run.terms.writes != "send"
        try:
            await place.prepare()
            if early:
                await self._prepare(log)
            # A trial that can only run here waits for its turn itself, with the queue already behind it.
            if not early or home.database.shared:
                await place.work()
            await self._run_to_end(log, begun=begun)
        finally:
            home.trial_places.pop(run.id).leave()

    async def _run_to_end(self, log: RunLog, *, begun: bool) -> None:
        home, run = self._home, log.run
        try:
            if not begun:
                await self._prepare(log)
                await home.runner.enqueue(log, "trials")
            run = await home.run_store.wait(run.id)
            while not run.finished:
                run = await self._answer(run) if run.approval else await home.run_store.wait(run.id)
        except asyncio.CancelledError:
            if not home.runner.leaving:  # it would outlive its inputs
                with suppress(Unavailable, NotFound):
                    await home.runner.cancel(run.id)
            raise

    async def _prepare(self, log: RunLog) -> None:
        """Make a trial's inputs on this replica, so that all its peers meet the same.

        The trial reports a failure.
        """
        given = TRIAL.input_of(log.run)
        with suppress(TinsmithError):
            await prepare(self._home, log, given.eval, given.seed, inputs_of(log.run))

    async def _answer(self, run: Run) -> Run:
        """Deal with a trial's approval, and wait.

        Only a live trial waits for a person; any other is denied.
        """
        run_store, approval = self._home.run_store, run.approval
        assert approval
        if run.terms.writes == "send":
            self._parent.record(TrialWaiting(approval=approval))
            return await run_store.wait(run.id, through_approvals=True)
        with suppress(Conflict):
            await run_store.approvals.decide(approval, "deny", None, "Nobody is asked during an eval.")
        await self._home.runner.wake(run.id)
        return await run_store.wait(run.id)


def _standing_results(parent: RunLog) -> list[TrialResult]:
    """The results of the trials that have ended, less any whose check was later found to be broken."""
    results: list[TrialResult] = []
    for event in parent.events:
        if isinstance(event, TrialEnded):
            results.append(event.result)
        elif isinstance(event, Vetted) and event.broken:
            results = [result for result in results if result.eval != event.eval]
    return results


def result_of(log: RunLog) -> TrialResult:
    run, calls, given = log.run, traced_calls(log), TRIAL.input_of(log.run)
    cause, evidence = None, None
    if run.status == "cancelled":
        cause, evidence = "infrastructure", "The trial was cancelled."
    elif run.error or run.verdict == "rejected":
        cause, evidence = cause_of(run, calls)
    scored = "check.js" in given.eval.scripts and cause not in APART
    checked = (log.of(Checked) or [Checked(verdict="unchecked")])[-1]
    return TrialResult(
        run=run.id,
        eval=given.eval.name,
        arm=given.arm,
        seed=given.seed,
        status=run.status,
        verdict="rejected" if scored and cause else run.verdict,
        success=cause is None if scored else None,
        reasons=checked.reasons,
        crash=checked.crash,
        error=run.error,
        cause=cause,
        evidence=evidence,
        seconds=duration_of(run),
        path=judge_path(run, calls),
        **run.usage.model_dump(include={"steps", "tokens", "cost", "throttled_seconds"}),
    )


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but a failure ends the rest, and is raised only when they have ended."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _has_written(log: RunLog) -> bool:
    sent = any(request.decision in ("granted", "approved") for request in log.of(Requested))
    return sent or any(note.code == "outcome_unknown" for note in log.run.notes)


def _was_cut_short(run: Run) -> bool:
    return run.status == "cancelled" or (run.error is not None and run.error.code == "interrupted")
