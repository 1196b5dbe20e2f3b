"""The wiring: the one module that knows every feature, and lists the kinds of run."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from tinsmith.agent import direct, testing
from tinsmith.agent import loop as agent
from tinsmith.agent.conversation import CHAT, TranscriptCache
from tinsmith.config import Config
from tinsmith.evals import harness, trial
from tinsmith.evals.report import EVAL
from tinsmith.evals.shapes import TRIAL
from tinsmith.files.upkeep import UPKEEP_SECONDS
from tinsmith.home import Home, running
from tinsmith.improve import builder, repair, rounds
from tinsmith.improve.proposal_layers import discard_proposal_layers
from tinsmith.improve.shapes import IMPROVE
from tinsmith.library.catalog import LibraryEntries
from tinsmith.loops import evolve, tick, timers, work
from tinsmith.loops.scheduler import LOOK_SECONDS, Scheduler
from tinsmith.loops.shapes import EVOLVE, ITEM, TICK
from tinsmith.notify import outbox
from tinsmith.people.parts import People
from tinsmith.releases import live
from tinsmith.runs.handover import SWEEP_SECONDS, jobs_of
from tinsmith.runs.log import RunLog
from tinsmith.saving.save import run_and_save
from tinsmith.telemetry.metrics import Metrics
from tinsmith.testing.draft import TEST, test_from_code
from tinsmith.tools.file_checks import MODULES, WORKFLOWS
from tinsmith.tools.own import ModuleCache, check_module
from tinsmith.tools.quotas import Sizes
from tinsmith.workflows import as_tool, machine
from tinsmith.workflows.catalog import check_written


async def _workflow_as_worker(home: Home, log: RunLog, task: trial.Task) -> object:
    """The workflow's first context is the task, and its API if it has one."""
    context = {"task": task.message} | ({"api": task.api} if task.api else {})
    return await machine.drive(
        home, log, machine.WorkflowInput(workflow=task.trial.workflow or "", context=context)
    )


WORKERS: dict[str, trial.Worker] = {
    "agent": trial.agent,
    "workflow": _workflow_as_worker,
    "builder": builder.work,
    "nothing": trial.nothing,
    "solution": trial.solution,
    "solution_as_text": trial.solution_as_text,
}
"""Who may do the task of a trial."""

DRIVERS = [
    CHAT.driven_by(agent.drive),
    direct.TOOL.driven_by(direct.drive),
    TEST.driven_by(testing.drive),
    live.LIVE.driven_by(live.drive),
    machine.WORKFLOW.driven_by(machine.drive),
    EVAL.driven_by(harness.drive),
    TRIAL.driven_by(partial(trial.drive, WORKERS), clean_up=trial.discard),
    IMPROVE.driven_by(rounds.drive),
    repair.REPAIR.driven_by(repair.drive, clean_up=discard_proposal_layers),
    TICK.driven_by(tick.drive),
    ITEM.driven_by(work.drive),
    EVOLVE.driven_by(evolve.drive, clean_up=discard_proposal_layers),
]


def new_home(config: Config, *, serving: bool = False) -> Home:
    """A home with every feature, not yet running."""
    home = Home(config, serving=serving)
    home.drivers = {driver.kind: driver for driver in DRIVERS}
    home.jobs = {
        **jobs_of(home.runner),
        outbox.SEND: partial(outbox.send, home),
        timers.WAKE: partial(timers.wake_when_due, home),
    }
    home.runner.observers.append(partial(timers.note_run_end, home))
    home.run_store.approvals.observers.append(partial(outbox.tell_of_approval, home))
    home.people = People(home)
    home.metrics = Metrics(home)
    home.changed_loops = asyncio.Queue()
    home.trial_keeps = {}
    home.trial_places = {}
    home.sizes = Sizes()
    home.described = ModuleCache()
    home.remembered = TranscriptCache()
    home.library_entries = LibraryEntries()
    home.workflow_tools = as_tool
    home.file_checks = {MODULES: check_module, WORKFLOWS: check_written}
    home.test_from_code = test_from_code
    home.run_and_save = run_and_save
    home.open_another = open_home
    return home


@asynccontextmanager
async def open_home(config: Config, *, serving: bool = False) -> AsyncIterator[Home]:
    async with running(new_home(config, serving=serving)) as home:
        if serving:
            home.every(LOOK_SECONDS, Scheduler(home).notice_changes)
            home.every(LOOK_SECONDS, partial(timers.follow_changes, home))
            home.every(SWEEP_SECONDS, partial(timers.hand_over, home))
            home.every(outbox.HAND_OVER_SECONDS, partial(outbox.hand_over, home))
            home.every(UPKEEP_SECONDS, home.workspaces.clear_up)
        yield home
