"""One job in one process, from the frame that starts it to its outcome."""

import asyncio
import contextvars
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, replace
from typing import Any, NamedTuple

from tinsmith_sandbox.compiler import compile_snippet
from tinsmith_sandbox.confinement import RUNNER
from tinsmith_sandbox.deliveries import Deliveries
from tinsmith_sandbox.host import Host, HostError
from tinsmith_sandbox.jobs import (
    Describe,
    Invoke,
    Job,
    Limits,
    Outcome,
    ScriptError,
    Snippet,
    StripTypes,
    Tests,
)
from tinsmith_sandbox.process import Process
from tinsmith_sandbox.protocol import (
    CHUNK_BYTES,
    MAX_HEADER_BYTES,
    MAX_OPEN_BYTES,
    MAX_OPEN_REQUESTS,
    BadFrame,
    Frame,
    parse_json,
)
from tinsmith_sandbox.services import Services, refusal
from tinsmith_sandbox.watching import take_in

# The value of Describe and Tests is ours, not the code's: a cut list would lose tools or tests.
LISTING_BYTES = 8 << 20
# The least that leaves room to say what was cut.
MIN_VALUE_BYTES = 100
OFF_THE_CLOCK = frozenset({"llm", "test", "confirm", "package"})


class _OpenRequest(NamedTuple):
    name: str
    what: str
    size: int
    task: asyncio.Task[None] | None


class RunningJob:
    """Serves one job's requests, holds it to its limits, and collects its outcome."""

    def __init__(self, process: Process, host: Host, limits: Limits, deliveries: Deliveries) -> None:
        self._process = process
        self._deliveries = deliveries
        self._host = host
        self._limits = limits
        self._services = Services(host, process.sources, limits)
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._outcome = Outcome()
        self._ended: asyncio.Future[Frame | BaseException | None] = self._loop.create_future()
        self._deadline = asyncio.timeout(limits.seconds)
        self._seconds_left = 0.0
        self._pauses = 0
        self._log_bytes_left = limits.log_bytes
        self._requests: dict[int, _OpenRequest] = {}
        self._counts: Counter[str] = Counter()
        self._fetches: dict[int, str] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._open_bytes = 0
        self._alarm: asyncio.TimerHandle | None = None
        self._alarms_allowed = 1
        self._has_dropped = False

    async def run(self, job: Job) -> Outcome:
        reusable = False
        try:
            async with self._deadline:
                await self._begin(job)
                ending = await self._ended
            reusable = await self._conclude(ending)
        except TimeoutError:
            if not self._deadline.expired():
                raise
            self._outcome.error = _timed_out(self._limits)
        except HostError as error:
            self._outcome.error = ScriptError(error.code, error.message, error.hint)
        finally:
            self._end(None)
            if self._outcome.error and not self._has_dropped:  # the process could not say so itself
                self._drop([(id, request.what) for id, request in self._requests.items()])
            if not reusable:
                self._process.kill()
            try:
                await self._stop_requests()
            finally:
                await self._services.discard()
        return self._outcome

    async def _begin(self, job: Job) -> None:
        host = self._host
        least = LISTING_BYTES if isinstance(job, Describe | StripTypes | Tests) else MIN_VALUE_BYTES
        if self._limits.value_bytes < least:
            self._limits = replace(self._limits, value_bytes=least)
        limits = self._limits
        entry = job.globals_from if isinstance(job, Snippet) else job.module
        remote = job.remote if isinstance(job, Snippet) else None
        message = _job_fields(job) | {
            "module": entry,
            "remote": remote and astuple(remote),
            "changed": await self._services.changed_modules(entry, remote),
            "env": list(host.env.items()),
            "clock": host.clock * 1000,
            "seed": host.seed,
            "order": self._deliveries.earlier,
            "valueBytes": limits.value_bytes,
            "logBytes": limits.log_bytes,
            "requestBytes": limits.request_bytes,
        }
        self._process.decoder.max_body_bytes = max(limits.value_bytes, limits.request_bytes, CHUNK_BYTES)
        self._process.listener = self
        self._process.send([0, message])
        if not self._process.alive:
            self._end(None)

    def on_frame(self, frame: Frame) -> None:
        match frame.operation:
            case "done":
                self._end(frame)
            case "log":
                self._log(*frame.arguments)
            case "reads":
                [self._outcome.reads] = frame.arguments
            case "called" | "returned":
                take_in(self._outcome.calls, frame, self._counts)
            case "delivered":
                self._deliveries.delivered([(name, reading) for name, reading in frame.arguments[0]])
            case "dropped":
                self._drop(*frame.arguments)
            case "alarm":
                self._set_alarm(frame.id, *frame.arguments)
            case "cancel":
                self._cancel(*frame.arguments)
                self._answer([frame.id, None])
            case _:
                self._open_request(frame)

    def on_lost(self, fault: BadFrame | None) -> None:
        self._end(fault)

    def _end(self, ending: Frame | BaseException | None) -> None:
        """Note how the job ended. From here on the process may ask for nothing."""
        self._process.listener = None
        if self._alarm:
            self._alarm.cancel()
        if not self._ended.done():
            self._ended.set_result(ending)

    def _log(self, line: str, cut: bool) -> None:
        size = len(line.encode())
        if self._outcome.logs_cut or size > self._log_bytes_left or not (self._log_bytes_left or cut):
            raise BadFrame("logs past their limit")
        self._log_bytes_left = max(0, self._log_bytes_left - size - 1)
        self._outcome.logs_cut = cut
        if line or not cut:
            self._outcome.logs.append(line)

    def _set_alarm(self, alarm_id: int, milliseconds: int) -> None:
        """Wakes a process that is waiting for an answer when its next timer is due."""
        self._alarms_allowed -= 1
        if self._alarms_allowed < 0:  # it sleeps after each alarm until it is sent something
            raise BadFrame("a flood of alarms")
        if self._alarm:
            self._alarm.cancel()
        self._alarm = self._loop.call_later(milliseconds / 1000, self._answer, [alarm_id, None])

    def _open_request(self, frame: Frame) -> None:
        longest_frame = MAX_HEADER_BYTES + self._process.decoder.max_body_bytes
        too_many = len(self._requests) > MAX_OPEN_REQUESTS
        if too_many or self._open_bytes > MAX_OPEN_BYTES + longest_frame or frame.id in self._requests:
            raise BadFrame("a flood of requests")
        self._counts[frame.operation] += 1
        name, context = f"{frame.operation} {self._counts[frame.operation]}", self._context.copy()
        task = None
        if context.run(self._deliveries.begin, name):
            task = self._loop.create_task(self._serve(frame), context=context)
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        what = frame.operation
        if frame.operation == "fetch":
            self._fetches[frame.id], what = name, " ".join(frame.arguments[:2])
        self._requests[frame.id] = _OpenRequest(name, what, frame.size, task)
        self._open_bytes += frame.size

    def _close_request(self, request_id: int) -> _OpenRequest | None:
        if request := self._requests.pop(request_id, None):
            self._open_bytes -= request.size
        return request

    def _cancel(self, request_id: int) -> None:
        if (request := self._close_request(request_id)) and request.task:
            request.task.cancel()
            self._deliveries.aborted(request.name)

    def _drop(self, rows: list[Any]) -> None:
        """Tell `Deliveries` which requests the job left unanswered when it ended."""
        if self._has_dropped:
            raise BadFrame("requests dropped twice")
        self._has_dropped = True
        for request_id, what in rows:
            request = self._requests.get(request_id)
            self._deliveries.dropped(request.name if request else self._fetches.get(request_id), what)

    async def _serve(self, frame: Frame) -> None:
        try:
            try:
                if frame.operation in OFF_THE_CLOCK:
                    with self._clock_stopped():
                        value, body = await self._services.serve(frame)
                else:
                    value, body = await self._services.serve(frame)
                # A response brings its own time, which a recording keeps.
                time = value["time"] if frame.operation == "fetch" else self._deliveries.now() * 1000
                header = [frame.id, value, None, time]
            except HostError as error:
                header, body = [frame.id, None, refusal(error), self._deliveries.now() * 1000], b""
            if self._close_request(frame.id):
                self._answer(header, body)
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            self._end(error)

    def _answer(self, header: list[Any], body: bytes = b"") -> None:
        if not self._ended.done():
            self._alarms_allowed += 1
            self._process.send(header, body)

    @contextmanager
    def _clock_stopped(self) -> Iterator[None]:
        """Keep the time spent in this block from counting against the job's limit."""
        if self._clock_is_ours() and (when := self._deadline.when()) is not None:
            self._seconds_left = when - self._loop.time()
            self._deadline.reschedule(None)
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses and self._clock_is_ours():
                self._deadline.reschedule(self._loop.time() + self._seconds_left)

    def _clock_is_ours(self) -> bool:
        """Whether the deadline can still be moved: the job has neither ended nor timed out."""
        return not self._ended.done() and not self._deadline.expired()

    async def _conclude(self, ending: Frame | BaseException | None) -> bool:
        """Fills the outcome in, and says whether the process may serve another call."""
        try:
            if isinstance(ending, BaseException):
                raise ending
            if ending:
                return await self._accept(ending)
            out_of_memory = await self._process.ran_out_of_memory()
            self._outcome.error = _out_of_memory(self._limits) if out_of_memory else _died("it crashed")
        except BadFrame as fault:
            self._outcome.error = _died(f"it sent the host a bad frame ({fault})")
        return False

    async def _accept(self, done: Frame) -> bool:
        outcome = self._outcome
        if len(done.body) > self._limits.value_bytes:
            raise BadFrame("a value past its limit")
        error, load_error, outcome.value_cut, outcome.replaced_fetch, spent = done.arguments
        outcome.value = parse_json(done.body) if done.body else None
        outcome.error = _script_error(error)
        outcome.load_error = _script_error(load_error)
        await self._stop_requests()
        if not outcome.error:
            await self._services.close_writers()
        return not spent and not self._process.decoder.mid_frame

    async def _stop_requests(self) -> None:
        if self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)


def _job_fields(job: Job) -> dict[str, Any]:
    match job:
        case Snippet():
            return {"kind": "snippet", "snippet": compile_snippet(job.code), "watched": job.watched}
        case StripTypes():
            return {"kind": "strip", "code": job.code}
        case Invoke():
            return {
                "kind": "invoke",
                "export": job.export,
                "arguments": job.arguments,
                "relayed": job.relayed,
            }
        case Describe():
            return {"kind": "describe"}
        case Tests():
            return {"kind": "tests", "index": job.index, "tools": job.remote and astuple(job.remote)}


def _script_error(fields: list[Any] | None) -> ScriptError | None:
    if fields is None:
        return None
    # Deno's own loader, which code can reach through `eval`, names the runner's folder.
    scrubbed: list[Any] = [f.replace(str(RUNNER), "/runner") if isinstance(f, str) else f for f in fields]
    return ScriptError(*scrubbed)


def _timed_out(limits: Limits) -> ScriptError:
    hint = "Look for an endless loop, or split the work over several calls and keep its progress in a file."
    return ScriptError("timeout", f"The code was stopped after {limits.seconds:g} seconds.", hint)


def _out_of_memory(limits: Limits) -> ScriptError:
    hint = "Hold less at once: stream large data, as in (await Deno.open(path)).readable."
    return ScriptError("out_of_memory", f"The code used more than {limits.memory_mb} MB of memory.", hint)


def _died(reason: str) -> ScriptError:
    hint = "The next call gets a new process. Leave the runtime's own objects alone."
    return ScriptError("sandbox_died", f"The sandbox process was lost: {reason}.", hint)
