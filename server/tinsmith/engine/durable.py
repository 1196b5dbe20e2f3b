"""The durable engine, and the one module that imports DBOS.

A job is an async function that may be called again. DBOS runs each as a workflow, on one replica at a time,
and calls it again after a crash. A run's state is its event log, so no job needs steps or checkpoints.
"""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Collection, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Literal, TypeVar

import sqlalchemy as sa

from tinsmith.errors import NotFound, Unavailable
from tinsmith.store.connect import connect
from tinsmith.store.database import as_outage

logger = logging.getLogger(__name__)
T = TypeVar("T")

Job = Callable[..., Coroutine[Any, Any, object]]
"""Called with the id of its workflow, then its arguments."""
Queue = Literal["runs", "ticks", "trials", "timers", "loops"]
AT_ONCE: dict[Queue, int] = {"runs": 256, "ticks": 32, "trials": 64, "timers": 20, "loops": 256}
"""How many workflows of each queue one replica works on."""
RETRY_SECONDS = 1.0
LAUNCH_AFTER_SECONDS = 2.0


class Engine:
    def __init__(self, url: str, node: str, jobs: dict[str, Job]) -> None:
        self._url = url
        self._node = node
        self._jobs = jobs
        self._shared = url.startswith("postgres")
        self._loop = asyncio.get_running_loop()
        self._stopping = False
        # DBOS is slow to import, so the first requests go before it, unless one of them needs it.
        self._wanted = asyncio.Event()
        self._loop.call_later(LAUNCH_AFTER_SECONDS, self._wanted.set)
        self._launched = asyncio.ensure_future(self._launch_when_wanted())

    async def begin(self, job: str, workflow: str, *arguments: Any) -> None:
        """Start a job on this replica, with no queue."""

        async def start() -> None:
            from dbos import SetWorkflowID

            with SetWorkflowID(workflow):
                await self._dbos.start_workflow_async(self._workflows[job], *arguments)

        await asyncio.shield(self._launched)
        # In a context of its own, or DBOS would take a job that a job starts for a child workflow.
        await asyncio.create_task(start(), context=contextvars.Context())

    async def enqueue(self, queue: Queue, job: str, workflow: str, *arguments: Any, delay: float = 0) -> None:
        """Have any replica do a job, after `delay` seconds. A workflow that DBOS knows is left as it is."""

        def enqueue() -> None:
            options: Any = {"queue_name": queue, "workflow_name": job, "workflow_id": workflow}
            self._dbos.enqueue_workflow_with_options(
                options | ({"delay_seconds": delay} if delay > 0 else {}), *arguments
            )
            if not (self._shared and queue == "trials"):  # or this replica would take all of an eval's
                self._dbos.wake_queue(queue)

        self._wanted.set()
        await self._call(enqueue)

    async def unknown(self, workflows: Collection[str]) -> set[str]:
        """Those of these workflows that DBOS does not have."""
        if not workflows:  # DBOS would list them all
            return set()
        self._wanted.set()
        known = await self._call(lambda: self._list(workflow_ids=list(workflows)))
        return set(workflows) - {each.workflow_id for each in known}

    async def forget_finished(self) -> None:
        def delete() -> None:
            while done := self._list(status=["SUCCESS", "ERROR"], limit=500):
                self._dbos.delete_workflows([workflow.workflow_id for workflow in done])

        await self._call(delete)

    async def take_over(self, living: Callable[[], Awaitable[Collection[str]]]) -> None:
        """Queue the pending workflows of dead replicas, for any living one to continue."""
        pending = await self._call(lambda: self._list(status="PENDING"))
        # In this order, a replica that joins meanwhile is not taken for dead.
        if dead := {each.executor_id for each in pending if each.executor_id}.difference(await living()):
            await self._call(lambda: self._dbos.recover_workflows(sorted(dead)))

    def stop_finishing(self) -> None:
        """From now on workflows stay pending, so that a peer or the next start takes them up."""
        self._stopping = True

    async def close(self) -> None:
        if not self._wanted.is_set():
            self._launched.cancel()
            return
        await self._launched
        # DBOS has made its own threads the loop's default, and is about to end them.
        self._loop.set_default_executor(ThreadPoolExecutor())
        await asyncio.to_thread(self._dbos.destroy, destroy_registry=True)

    def _list(self, **filters: Any) -> list[Any]:
        return self._dbos.list_workflows(**filters, load_input=False, load_output=False)

    async def _call(self, work: Callable[[], T]) -> T:
        await asyncio.shield(self._launched)
        return await _in_thread(work)

    async def _launch_when_wanted(self) -> None:
        await self._wanted.wait()
        while True:
            try:
                return await _in_thread(self._launch)
            except Unavailable as outage:
                logger.warning("The durable engine has not started yet. %s", outage.message)
            if self._stopping:
                return None
            await asyncio.to_thread(self._dbos.destroy, destroy_registry=True)
            await asyncio.sleep(RETRY_SECONDS)

    def _launch(self) -> None:
        from dbos import DBOS, DBOSPortableJSONSerializer

        self._dbos, database = DBOS, connect(self._url)
        DBOS(
            config={
                "name": "tinsmith",
                "system_database_url": database.url.render_as_string(hide_password=False),
                "system_database_engine": database,
                # With the default, a hash of the code, an upgrade would strand the pending runs.
                "application_version": "1",
                "executor_id": self._node,
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,
                # We send no messages, so this poller runs no query. A shutdown waits for it to wake.
                "notification_listener_polling_interval_sec": 0.1,
                # They serve the whole loop's `to_thread`. Unbounded, a burst leaves hundreds behind.
                "max_executor_threads": 32,
                "log_level": "ERROR",
            }
        )
        self._workflows = {name: self._as_workflow(name, job) for name, job in self._jobs.items()}
        DBOS.launch()
        for queue, at_once in AT_ONCE.items():
            seconds = 0.25 if self._shared and queue == "trials" else 1.0
            DBOS.register_queue(queue, worker_concurrency=at_once, polling_interval_sec=seconds)

    def _as_workflow(self, name: str, job: Job) -> Job:
        async def workflow(*arguments: Any) -> None:
            """A queued workflow runs on a loop of DBOS's own, and its job on ours."""
            doing = self._until_done(job, self._dbos.workflow_id, *arguments)
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(doing, self._loop))

        return self._dbos.workflow(name=name, max_recovery_attempts=None)(workflow)

    async def _until_done(self, job: Job, *arguments: Any) -> None:
        while not self._stopping:
            try:
                with suppress(NotFound):  # what it was about has been erased, or was never stored
                    await job(*arguments)
            except Unavailable:
                await asyncio.sleep(RETRY_SECONDS)
            else:
                if not self._stopping:
                    return
        await asyncio.Future()


async def _in_thread(work: Callable[[], T]) -> T:
    """Without this task's context, which DBOS would take for that of a workflow."""
    try:
        return await asyncio.get_running_loop().run_in_executor(None, work)
    except sa.exc.SQLAlchemyError as error:
        raise as_outage(error) from error
