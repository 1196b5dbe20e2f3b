"""Running one job in the sandbox for a context."""

import math
from dataclasses import asdict
from typing import Any, NamedTuple

from tinsmith.egress.notes import note_scrubbed
from tinsmith.errors import Busy, TinsmithError
from tinsmith.home import Home
from tinsmith.runs.call import Halted
from tinsmith.runs.deliveries import TapedDeliveries
from tinsmith.tools.context import Context
from tinsmith.tools.host import CodeHost
from tinsmith_sandbox import Job, Limits, Outcome, PoolBusy, ScriptError


async def run_job(
    context: Context, job: Job, host: CodeHost | None = None, *, purpose: str = "", seconds: float = math.inf
) -> Outcome:
    """Run a job in one of the context's processes. `seconds` shortens the workspace's deadline."""
    workspace, limits = context.workspace, context.workspace.settings.limits
    seconds = min(seconds, limits.seconds)
    host = host or CodeHost(context)
    try:
        outcome = await context.home.pool.run(
            job,
            host,
            owner=_owner(context, purpose),
            limits=Limits(seconds, limits.memory_mb, context.output_bytes, limits.output_bytes // 2),
            depth=context.depth,
            group=workspace.id,
            caller=context.run.caller,
            deliveries=TapedDeliveries(context.call.tape, host.seed),
        )
        if outcome.error:
            await host.keep_open_files()
        return outcome
    except Halted:
        await host.keep_open_files()
        raise
    except PoolBusy as crowd:
        raise Busy("busy", str(crowd), "Try again in a moment.") from None
    finally:
        host.release_files()


def end_processes(context: Context, purpose: str) -> None:
    context.home.pool.drop(_owner(context, purpose))


def end_processes_under(home: Home, layer: str) -> None:
    """End the processes of every session that used a layer, once that layer is gone."""
    home.pool.drop_where(lambda owner: layer in owner.layers)


class _Owner(NamedTuple):
    layers: tuple[str, ...]
    rest: str


def discard_layer(home: Home, workspace_id: str, name: str) -> None:
    """Discard a layer, and end the processes that used it."""
    workspaces = home.workspaces
    workspaces.layer(workspace_id, name, workspaces.shared_specs).discard()  # any base will do
    end_processes_under(home, name)


def _owner(context: Context, purpose: str) -> _Owner:
    """The key of the processes that a job may use: its session, version, purpose and grants."""
    workspace = context.workspace
    grants = context.seen if context.seen is None else sorted(context.seen)
    if context.call.tool in workspace.settings.tools and grants is not None:
        grants.append(context.call.tool)
    version = workspace.release and workspace.release.release
    # An operator's script serves every trial, or each trial would cost two starts of Deno.
    shared = context.access.judge and not context.look_ahead
    layers = () if shared else (*context.run.terms.layers, *workspace.layers)
    return _Owner(layers, repr((workspace.id, version, context.session, context.writes, purpose, grants)))


def value_of(context: Context, outcome: Outcome) -> Any:
    """A job's value, with its logs and notes added to the call. A failed job raises."""
    call = context.call
    call.logs += outcome.logs
    if outcome.value_cut:
        call.note(
            "truncated",
            "The result was cut. Return less, or save it under data/ and return a summary.",
            "result",
        )
    if outcome.logs_cut:
        call.note("truncated", "The logs were cut.")
    if outcome.error:
        raise script_error(outcome.error)
    value = context.home.gate.issued(context.scope()).sent_scrubber.scrub_data(outcome.value)
    if value is not outcome.value:
        note_scrubbed(call, ["token"])
    return value


def script_error(error: ScriptError) -> TinsmithError:
    fields = {name: value for name, value in asdict(error).items() if value is not None}
    return TinsmithError(**fields)


def located(error: ScriptError) -> str:
    place = ":".join(str(part) for part in (error.file, error.line, error.column) if part)
    return f"{place}: {error.message}" if place else error.message
