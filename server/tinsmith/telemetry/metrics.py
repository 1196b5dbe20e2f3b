"""Prometheus metrics. A run is counted when it ends, from its events."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

import sqlalchemy as sa
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from tinsmith.agent.events import LoopDetected, ModelFailed, ModelReplied
from tinsmith.home import Home
from tinsmith.runs.events import Event, Requested, ToolReturned
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import UNFINISHED
from tinsmith.store.tables.runs import runs

SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
# Models and code choose the names of tools, hosts and errors, and each new name is a new series.
VALUES_PER_LABEL = 200
_LABEL_CHARS = 100


class Metrics:
    def __init__(self, home: Home) -> None:
        self._database = home.database
        self._registry = CollectorRegistry()
        self._values: defaultdict[str, set[str]] = defaultdict(set)
        disable_created_metrics()  # type: ignore[no-untyped-call]
        ProcessCollector(registry=self._registry)
        count, time = self._counter, self._histogram
        self._unfinished = Gauge(
            "tinsmith_runs_unfinished", "Runs under way, on any replica", ["status"], registry=self._registry
        )
        self._gauge(
            "sandbox_processes", "Deno processes: warm, idle or busy", lambda: home.pool.process_count
        )
        self._gauge("sandbox_waiting", "Calls queued for a Deno process", lambda: home.pool.waiting_count)
        self._runs = count("runs", "Runs that ended", "workspace", "kind", "status", "error")
        self._run_seconds = time("run", "From a run's start to its end, waits included", "kind")
        self._model_calls = count("model_calls", "Model calls; outcome is ok or an error", "model", "outcome")
        self._model_seconds = time("model_call", "Model calls that were answered, less throttling", "model")
        self._tokens = count("tokens", "Tokens; input includes cached", "workspace", "model", "type")
        self._cost = count("cost_dollars", "The cost of calls with a known price", "workspace", "model")
        self._unpriced = count("unpriced_calls", "Model calls whose cost is unknown", "workspace", "model")
        self._throttled = count("throttled_seconds", "Waits for pacing and rate limits", "source", "name")
        self._tool_calls = count("tool_calls", "Tool calls; outcome is ok or an error", "tool", "outcome")
        self._tool_seconds = time("tool_call", "Tool calls", "tool")
        self._requests = count("requests", "Outbound requests, sent or not", "host", "decision", "status")
        self._loops = count("loops", "Loops that agents were warned of or stopped for", "pattern", "action")

    def count(self, log: RunLog) -> None:
        run = log.run
        if not run.finished:
            return
        error = self._bounded("error", run.error.code) if run.error else ""
        self._runs(run.workspace, run.kind, run.status, error).inc()
        self._run_seconds(run.kind).observe((run.ended or run.created) - run.created)
        for event in log.events:
            self._count(run.workspace, event)

    async def scrape(self) -> bytes:
        query = sa.select(runs.c.status, sa.func.count()).where(runs.c.status.in_(UNFINISHED))
        counts = dict(map(tuple, await self._database.rows(query.group_by(runs.c.status))))
        for status in UNFINISHED:
            self._unfinished.labels(status).set(counts.get(status, 0))
        return generate_latest(self._registry)

    def _count(self, workspace: str, event: Event) -> None:
        # By exact type, as `isinstance` is slow on models, and this runs for every direct tool call.
        if type(event) is ToolReturned:
            error = event.result.error
            tool = "unknown" if error and error.code == "unknown_tool" else self._bounded("tool", event.name)
            self._tool_calls(tool, self._bounded("error", error.code) if error else "ok").inc()
            self._tool_seconds(tool).observe(event.seconds)
        elif type(event) is Requested:
            host = self._bounded("host", event.host)
            self._requests(host, event.decision, f"{event.status // 100}xx" if event.status else "").inc()
            self._throttled("api", host).inc(event.throttled_seconds)
        elif type(event) is ModelReplied:
            self._count_reply(workspace, event)
        elif type(event) is ModelFailed:
            self._model_calls(event.model, event.error.code).inc()
            self._throttled("model", event.model).inc(event.throttled_seconds)
            if event.cost:
                self._cost(workspace, event.model).inc(event.cost)
        elif type(event) is LoopDetected:
            self._loops(event.pattern, "stopped" if event.stopped else "warned").inc()

    def _count_reply(self, workspace: str, event: ModelReplied) -> None:
        reply, model = event.reply, event.model
        self._model_calls(model, "ok").inc()
        self._model_seconds(model).observe(reply.seconds - reply.throttled_seconds)
        self._throttled("model", model).inc(reply.throttled_seconds)
        self._tokens(workspace, model, "input").inc(reply.input_tokens)
        self._tokens(workspace, model, "output").inc(reply.output_tokens)
        self._tokens(workspace, model, "cached").inc(reply.cached_tokens)
        if reply.cost is None:
            self._unpriced(workspace, model).inc()
        else:
            self._cost(workspace, model).inc(reply.cost)

    def _bounded(self, label: str, value: str) -> str:
        seen = self._values[label]
        if len(seen) < VALUES_PER_LABEL and len(value) <= _LABEL_CHARS:
            seen.add(value)
        return value if value in seen else "other"

    def _gauge(self, name: str, meaning: str, read: Callable[[], int]) -> None:
        Gauge(f"tinsmith_{name}", meaning, registry=self._registry).set_function(read)

    def _counter(self, name: str, meaning: str, *labels: str) -> Callable[..., Counter]:
        return cache(Counter(f"tinsmith_{name}", meaning, labels, registry=self._registry).labels)

    def _histogram(self, name: str, meaning: str, *labels: str) -> Callable[..., Histogram]:
        metric = Histogram(
            f"tinsmith_{name}_seconds", meaning, labels, registry=self._registry, buckets=SECONDS
        )
        return cache(metric.labels)
