"""A running home: the long-lived parts that every feature shares."""

import asyncio
import logging
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from tinsmith.config import Config
from tinsmith.egress.gate import Gate
from tinsmith.engine.durable import Engine, Job
from tinsmith.engine.heartbeat import BEATS_PER_LEASE, Replica
from tinsmith.errors import Conflict, TinsmithError
from tinsmith.models import Models
from tinsmith.net.pacing import Pacer
from tinsmith.net.stored_pacing import StoredPacing
from tinsmith.runs.handover import SWEEP_SECONDS, hand_over
from tinsmith.runs.holds import COMMAND, name_node
from tinsmith.runs.kinds import Driver
from tinsmith.runs.log import RunLog
from tinsmith.runs.place import Place
from tinsmith.runs.run_store import RunStore
from tinsmith.runs.runner import Runner
from tinsmith.runs.shapes import Run
from tinsmith.store.cipher import Cipher
from tinsmith.store.database import Database
from tinsmith.workspace.workspaces import Workspaces
from tinsmith_sandbox import Pool

if TYPE_CHECKING:
    from tinsmith.agent.conversation import TranscriptCache
    from tinsmith.agent.workflow_tools import WorkflowTools
    from tinsmith.library.catalog import LibraryEntries
    from tinsmith.people.parts import People
    from tinsmith.telemetry.metrics import Metrics
    from tinsmith.tools.context import Context
    from tinsmith.tools.own import ModuleCache
    from tinsmith.tools.quotas import Sizes

logger = logging.getLogger(__name__)
CANCELLATION_SECONDS = 0.5


class Home:
    # These are built on top of this module, and `app.new_home` sets them.
    drivers: dict[str, Driver["Home"]]
    jobs: dict[str, Job]
    """What the engine can be asked to do."""
    people: "People"
    metrics: "Metrics"
    changed_loops: asyncio.Queue[tuple[str, str]]
    """By workspace and name: the loops that may need their timers set again."""
    trial_keeps: dict[str, Callable[[Run], None]]
    """By a trial's id: what to call before its layer goes."""
    trial_places: dict[str, Place]
    """By a trial's id, on the replica that has its eval."""
    sizes: "Sizes"
    described: "ModuleCache"
    remembered: "TranscriptCache"
    library_entries: "LibraryEntries"
    workflow_tools: "WorkflowTools"
    file_checks: dict[str, Callable[["Context", str], Awaitable[dict[str, Any]]]]
    """By the pattern of the files that each checks."""
    test_from_code: Callable[["Context", dict[str, Any]], Awaitable[Any]]
    run_and_save: Callable[["Context", str], Awaitable[Any]]
    open_another: Callable[[Config], AbstractAsyncContextManager["Home"]]

    def __init__(self, config: Config, *, serving: bool) -> None:
        self.config = config
        self.serving = serving
        """A server keeps every run going. A command touches no run but its own."""
        self.database = Database(config.database_url)
        node = name_node(serving=serving, shared=self.database.shared)
        self.run_store = RunStore(self.database, node, Cipher(config))
        self.workspaces = Workspaces(config, self.database, self.run_store.node)
        self.runner = Runner(self.run_store, self._drive)
        self.runner.observers.append(self._clean_up)
        self.pool = Pool(config.state / "cache" / "deno", size=config.sandboxes, warm=2 if serving else 0)
        pacer = Pacer(StoredPacing(self.database, config.token))
        self.gate = Gate(config.environ, pacer)
        self.models = Models(config.environ, pacer)
        self.closing = AsyncExitStack()
        """Unwound before the parts above are closed."""
        self._locks: WeakValueDictionary[tuple[str, ...], asyncio.Lock] = WeakValueDictionary()

    def lock(self, *name: str) -> asyncio.Lock:
        """This process's lock of that name. It is kept only while somebody holds it or waits for it."""
        return self._locks.setdefault(name, asyncio.Lock())

    def every(self, seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
        """Do a chore now and again, until the home closes. One failure does not end it."""

        name = getattr(chore, "func", chore).__name__

        async def repeat() -> None:
            while True:
                try:
                    await chore()
                except TinsmithError as error:
                    logger.warning("%s: %s", name, error.message)
                except Exception:
                    logger.exception("%s failed", name)
                await asyncio.sleep(seconds)

        self.closing.callback(asyncio.create_task(repeat()).cancel)

    async def _drive(self, log: RunLog) -> None:
        if log.resumed:
            await self.workspaces.layers.pull(log.run.workspace, log.run.layers)
        await self.drivers[log.run.kind].drive(self, log)

    def _clean_up(self, log: RunLog) -> None:
        if log.run.finished and (clean_up := self.drivers[log.run.kind].clean_up):
            clean_up(self, log.run)


@asynccontextmanager
async def running(home: Home) -> AsyncIterator[Home]:
    """Start the home's parts, and close them afterwards."""
    async with AsyncExitStack() as stack:
        for part in (home.database, home.pool, home.gate, home.models):
            stack.push_async_callback(part.close)
        await home.pool.start()
        await home.database.open()
        if home.database.shared:
            await _join_replicas(home, stack)
        await home.run_store.tapes.seal_old()
        if home.serving:
            _start_engine(home, stack)
        home.every(CANCELLATION_SECONDS, home.runner.heed_cancellations)
        stack.push_async_callback(home.runner.close)
        await stack.enter_async_context(home.closing)
        yield home


async def _join_replicas(home: Home, stack: AsyncExitStack) -> None:
    layers = home.workspaces.layers
    replica = home.run_store.replica = Replica(home.database, home.run_store.node, home.config.lease_seconds)
    home_id = home.config.kept_secret("id")
    await replica.join(home_id)
    stack.push_async_callback(replica.leave)
    stack.push_async_callback(layers.close)
    await replica.evict_silent("" if home.serving else COMMAND)
    copies = list(layers.root.parent.glob("*"))
    living = await replica.living()
    if home.serving and any(
        other != home_id and not node.startswith(COMMAND) for node, other in living.items()
    ):
        _require_common_keys(home.config)
    for left_by_a_crash in (copy for copy in copies if copy.name not in living):
        await asyncio.to_thread(shutil.rmtree, left_by_a_crash, ignore_errors=True)

    async def share_files(run: Run) -> None:
        await layers.push(run.workspace, run.layers)

    home.run_store.share_files = share_files
    home.every(SWEEP_SECONDS, layers.sweep)


def _require_common_keys(config: Config) -> None:
    if missing := [
        name for name in ("TINSMITH_TOKEN", "TINSMITH_SECRET_KEY") if not config.environ.get(name)
    ]:
        raise Conflict(
            "keys_differ",
            "A replica with another home uses this database, and would not know keys generated here.",
            f"Set {' and '.join(missing)} to the same value on every replica, or share one home.",
        )


def _start_engine(home: Home, stack: AsyncExitStack) -> None:
    engine = home.run_store.engine = Engine(home.config.engine_url, home.run_store.node, home.jobs)
    stack.push_async_callback(engine.close)
    home.closing.callback(engine.stop_finishing)
    home.every(10 * SWEEP_SECONDS, engine.forget_finished)
    seconds: float = SWEEP_SECONDS
    if replica := home.run_store.replica:
        seconds = min(seconds, replica.lease / BEATS_PER_LEASE)
        # Apart, since the engine's start can wait on a lock that the silent replica holds.
        home.every(seconds, replica.evict_silent)
        home.every(seconds, partial(engine.take_over, replica.living))
    home.every(seconds, partial(hand_over, home.runner, engine))
