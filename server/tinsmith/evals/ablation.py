"""The library experiment: the same tasks with a library that grows, with none, and with one that is frozen.

Layers never publish, so each arm gets a throwaway home for each seed, with a database of its own. Its tasks
run in order, and after each one the tools that the agent saved become that home's draft, and are tested.
"""

import asyncio
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Literal

from tinsmith.config import Config
from tinsmith.evals.crashes import crashing_checks
from tinsmith.evals.definition import FOLDER, Eval
from tinsmith.evals.inputs import copy_file
from tinsmith.evals.report import EVAL, EvalPlan, EvalReport, Isolation, Planned, report_of
from tinsmith.evals.shapes import Arm, TrialResult
from tinsmith.evals.summary import compare
from tinsmith.evals.trials import Trials, together
from tinsmith.files.base import Files
from tinsmith.files.folder import Folder
from tinsmith.home import Home
from tinsmith.library.catalog import visible_tools
from tinsmith.runs.events import Event
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Run
from tinsmith.testing.draft import TEST, TestOptions
from tinsmith.tools.access import CODE_SUFFIXES, PROMPT_FILE, TESTS_FILE, TOOLS_FILE
from tinsmith.workspace.settings import SETTINGS_FILE

ARMS = ("warm", "cold", "frozen")
SECOND_ROUND = "-2"
FRESH_SEED = 1_000_000
LIMITS = [
    "The differences are over the second round only, where reuse can show. What the first round spent on "
    "building tools is in the table of results, and not in them.",
    "Tasks in one arm and seed share a library, so each seed is one observation. "
    "With few, the intervals are wide.",
    "Tasks come in one fixed order, and the second round was written to resemble the first. "
    "Unrelated work would gain less.",
    "The frozen arm builds its own tools in the first round, so it differs from the warm arm by chance too.",
    "It measures one model on these tasks. The intervals are not corrected for making several comparisons.",
]


class SeriesEnded(Event):
    """One arm has done all its tasks for one seed. An ablation that resumes starts any other afresh."""

    type: Literal["series_ended"] = "series_ended"
    arm: str
    seed: int
    database: str
    found: list[int]
    """How many saved files and library tools there were before each task."""
    tested: int
    """How many tools the library had at the end."""
    strangers: list[str]
    """Library tools that no run of this home had made."""
    rounds: tuple[list[TrialResult], list[TrialResult]]


async def ablate(
    home: Home, log: RunLog, plan: EvalPlan, evals: Sequence[Eval], vetted: Mapping[str, str | None]
) -> EvalReport:
    done = {(series.arm, series.seed): series for series in log.of(SeriesEnded)}
    to_do = [(arm, seed) for seed in plan.seeds for arm in ARMS if (arm, seed) not in done]
    tasks = sum(map(len, _rounds(evals, plan.seed)))
    log.record(Planned(trials=tasks * len(ARMS) * plan.trials, ended=tasks * len(done)))
    at_once = asyncio.Semaphore(plan.at_once)

    async def run_series(arm: str, seed: int) -> None:
        async with at_once, _throwaway(home, log.run, f"{arm}-{seed}") as own:
            done[arm, seed] = log.record(await _Series(own, log, plan, arm, seed).run(evals))

    await together(run_series(arm, seed) for arm, seed in to_do)
    every = [done[arm, seed] for arm in ARMS for seed in plan.seeds]
    results = [each for series in every for part in series.rounds for each in part]
    vetted = {**vetted, **await crashing_checks(home, log, evals, results)}
    report = report_of(log.run, vetted, [each for each in results if not vetted[each.eval]])
    second = {
        arm: [
            each.model_copy(update={"seed": seed})
            for seed in plan.seeds
            for each in done[arm, seed].rounds[1]
            if not vetted[each.eval]
        ]
        for arm in ARMS
    }
    pairs = (("warm", "cold"), ("frozen", "cold"), ("frozen", "warm")) if evals else ()
    report.comparisons = [compare(second[arm], second[other], by_seed=True) for arm, other in pairs]
    report.isolation, report.limits = isolation_of(every), LIMITS
    return report


def isolation_of(every: Sequence[SeriesEnded]) -> Isolation:
    cold = [count for series in every if series.arm == "cold" for count in series.found]
    frozen = [series.found[len(series.rounds[0]) :] for series in every if series.arm == "frozen"]
    counts = (
        ("homes had a database of their own", len({series.database for series in every}), len(every)),
        ("homes began with no tools", sum(not any(series.found[:1]) for series in every), len(every)),
        ("homes held only tools that their own runs made", sum(not s.strangers for s in every), len(every)),
        ("cold tasks began with no tools", cold.count(0), len(cold)),
        ("frozen libraries stayed as they were", sum(len(set(found)) <= 1 for found in frozen), len(frozen)),
    )
    grown = ", ".join(f"{arm} {sum(s.tested for s in every if s.arm == arm)}" for arm in ARMS)
    return Isolation(
        holds=all(count == total for _, count, total in counts),
        facts=[f"{count} of {total} {what}." for what, count, total in counts]
        + [f"Tested tools in the libraries at the end, over all seeds: {grown}."],
    )


class _Series:
    """One arm's tasks for one seed, run in order in a home of their own."""

    def __init__(self, home: Home, parent: RunLog, plan: EvalPlan, arm: str, seed: int) -> None:
        self._home = home
        self._parent = parent
        self._seed = seed
        self._workspace = parent.run.workspace
        self._draft = home.workspaces.folder(self._workspace)
        self._trials = Trials(home, parent, critic=plan.critic, fresh=True)
        self._arm = Arm(name=arm, terms=EVAL.input_of(parent.run).arms[0].terms)
        self._found: list[int] = []

    async def run(self, evals: Sequence[Eval]) -> SeriesEnded:
        first, second = _rounds(evals, self._seed)
        arm = later = self._arm
        if arm.name == "frozen":
            later = arm.model_copy(update={"terms": arm.terms.model_copy(update={"tools": "frozen"})})
        async with self._trials:
            early = [await self._try(*task, arm, learn=arm.name != "cold") for task in first]
            late = [await self._try(*task, later, learn=arm.name == "warm") for task in second]
        library = await visible_tools(self._home, self._workspace)
        own = {None, *(run.id for run in await self._home.run_store.select())}
        return SeriesEnded(
            arm=arm.name,
            seed=self._seed,
            database=self._home.config.database_url.removeprefix(
                f"sqlite:///{self._home.config.root.parent}"
            ),
            found=self._found,
            tested=len(library),
            strangers=[path for path, tool in library.items() if tool.provenance.run not in own],
            rounds=(early, late),
        )

    async def _try(self, eval_: Eval, seed: int, arm: Arm, *, learn: bool) -> TrialResult:
        self._found.append(len(await visible_tools(self._home, self._workspace)) + len(_saved(self._draft)))
        result = await self._trials.one(eval_, seed, arm, self._keep_tools if learn else None)
        self._trials.discard_inputs(eval_, seed)
        await self._keep_trace(result.run)
        if learn and self._draft.stat(TOOLS_FILE) and self._draft.stat(TESTS_FILE):
            # Testing a draft is what puts its tools in the library.
            caller = self._parent.run.caller
            await self._home.runner.perform(TEST.new(TestOptions(), workspace=self._workspace, caller=caller))
        return result

    def _keep_tools(self, trial: Run) -> None:
        layer = self._home.workspaces.layer(self._workspace, trial.id, self._draft)
        for path in _saved(layer.own):
            copy_file(layer.own, path, self._draft, path)

    async def _keep_trace(self, run_id: str) -> None:
        """Copy a trial's run to the parent's home, so that it can be written up once this home is gone."""
        trial = await self._home.run_store.load(run_id)
        copy = RunLog(self._parent.run_store, trial.run)
        for event in trial.events:
            copy.record(event)
        copy.save()


def _rounds(evals: Sequence[Eval], seed: int) -> tuple[list[tuple[Eval, int]], list[tuple[Eval, int]]]:
    """The tasks of the two rounds.

    Evals named NAME-2 are the second; with none, the first repeats on new inputs.
    """
    first = [(eval_, seed) for eval_ in evals if not eval_.name.endswith(SECOND_ROUND)]
    second = [(eval_, seed) for eval_ in evals if eval_.name.endswith(SECOND_ROUND)]
    return first, second or [(eval_, seed + FRESH_SEED) for eval_ in evals]


def _saved(files: Files) -> list[str]:
    """The paths of the tools, their tests and their recordings."""
    paths = (entry.path for entry in files.walk(skip=lambda entry: entry.path in ("data", FOLDER)))
    return [path for path in paths if path.endswith(CODE_SUFFIXES) or path.startswith("recordings/")]


@asynccontextmanager
async def _throwaway(home: Home, run: Run, name: str) -> AsyncIterator[Home]:
    """A home that has the workspace's settings, instructions, specs and evals, and none of its tools."""
    root = home.config.state / "ablation" / f"{run.id}-{name}"
    environ = {name: value for name, value in home.config.environ.items() if name != "TINSMITH_DATABASE_URL"}
    shutil.rmtree(root, ignore_errors=True)
    try:
        await _copy_workspace(home, run.workspace, Folder(root))
        async with AsyncExitStack() as stack:
            # Alembic keeps its state in globals, so only one database may be set up at a time.
            async with home.lock("opening"):
                own = await stack.enter_async_context(home.open_another(Config(root, environ)))
            # A provider's rate limit is one for all the arms.
            own.models = home.models
            own.gate.own_ports.update(home.gate.own_ports)
            yield own
    finally:
        shutil.rmtree(root, ignore_errors=True)


async def _copy_workspace(home: Home, workspace_id: str, target: Files) -> None:
    draft = await home.workspaces.at(workspace_id, None)
    paths = [path for path in (SETTINGS_FILE, PROMPT_FILE) if draft.files.stat(path)]
    paths += [entry.path for entry in draft.files.walk(FOLDER)]
    copies = [(draft.files, path, f"workspaces/{workspace_id}/{path}") for path in paths]
    for source in (await home.workspaces.catalog(draft)).sources.values():
        files, place = (
            (home.workspaces.shared_specs, "specs")
            if source.shared
            else (draft.files, f"workspaces/{workspace_id}")
        )
        copies += [(files, path, f"{place}/{path}") for path in source.paths]
    for files, path, destination in copies:
        copy_file(files, path, target, destination)
        await asyncio.sleep(0)
