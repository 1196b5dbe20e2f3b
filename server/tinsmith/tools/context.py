"""The one context of a tool call. It is made above, and passed down to everything that the call touches."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tinsmith.egress.gate import Scope
from tinsmith.egress.moves import sent_elsewhere
from tinsmith.egress.plans.consent import Plans
from tinsmith.egress.plans.look_ahead import LookAhead
from tinsmith.files.base import Files
from tinsmith.home import Home
from tinsmith.people.values import own_values
from tinsmith.runs.call import Call
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Run, RunOptions, WriteMode, session_of
from tinsmith.runs.tape import Tape
from tinsmith.tools.access import Access
from tinsmith.tools.remote_specs import catalog_with_servers
from tinsmith.workspace.catalog import Catalog
from tinsmith.workspace.settings import Settings
from tinsmith.workspace.workspaces import Workspace

Llm = Callable[[Call, str, dict[str, Any] | None], Awaitable[Any]]
PROGRAM_OUTPUT_BYTES = 32 << 20


@dataclass(frozen=True)
class Context:
    """Everything that a tool call needs: where it runs, for whom, and what it may do."""

    home: Home
    workspace: Workspace
    call: Call
    access: Access
    session: str
    """Names a conversation, or one caller's direct calls.

    Sessions share no process, cookie or scratch file.
    """
    output_bytes: int
    writes: WriteMode = "send"
    offline: str | None = None
    """Why this code has no `fetch` and no secrets, if it has none."""
    seen: frozenset[str] | None = None
    """In a release, the writes that this tool was seen to make."""
    values: Mapping[str, str | None] = field(default_factory=dict)
    """The caller's own `NL_*` values."""
    llm: Llm | None = None
    mounts: Mapping[str, Files] = field(default_factory=dict)
    """Read-only folders beside `@api/`, by a name that starts with @."""
    depth: int = 0
    plans: Plans | None = None
    look_ahead: LookAhead | None = None
    """Set while the call looks ahead: no write is sent, and its changes to files are thrown away."""

    @property
    def run(self) -> Run:
        return self.call.log.run

    async def catalog(self) -> Catalog:
        return await catalog_with_servers(self.home, self.workspace, self.run.caller)

    def scope(self, catalog: Catalog | None = None) -> Scope:
        """What the gate needs to know of this call."""
        if catalog and (send_to := sent_elsewhere(self.workspace.settings)).moves:
            catalog = catalog.with_aliases(send_to.reversed().urls)
        return Scope(
            workspace=self.workspace.id,
            session=self.session,
            settings=self.workspace.settings,
            catalog=catalog,
            values=self.values,
            writes=self.writes,
            seen=self.seen,
            plans=self.plans,
            look_ahead=self.look_ahead,
        )

    def as_tool(self, name: str, seen: frozenset[str] | None) -> "Context":
        """The context for an own tool that this call runs."""
        return replace(self, call=self.call.nested(name), seen=seen)

    def sealed_off(self, reason: str) -> "Context":
        """A context in which code may compute and read files, and nothing else."""
        return replace(self, offline=reason, access=replace(self.access, only=()))


def scope_of(workspace: Workspace, values: Mapping[str, str | None] | None = None) -> Scope:
    """A scope outside any call. It is enough for the gate to scrub text, and allows no write."""
    return Scope(workspace.id, "", workspace.settings, values=values or {}, writes="refuse")


async def workspace_of(home: Home, run: Run) -> Workspace:
    """What a run acts on: the version that it began with, under its layers, with today's settings."""
    workspace = await home.workspaces.at(run.workspace, run.release)
    await home.workspaces.layers.pull(run.workspace, run.layers)
    workspace = home.workspaces.under(workspace, run.layers)
    if run.terms.model or run.terms.limits or run.terms.allow:
        return replace(workspace, settings=_amended(workspace.settings, run.terms))
    return workspace


def _amended(base: Settings, terms: RunOptions) -> Settings:
    changes = {"model": terms.model or base.model, "limits": base.limits.model_copy(update=terms.limits)}
    return base.model_copy(update=changes).serving(terms.allow)


async def open_context(
    home: Home, log: RunLog, call_id: str, tool: str, llm: Llm | None = None, *, uncut: bool = False
) -> Context:
    """The context of a call in a run, with its tape if it is being resumed. A program's result is `uncut`."""
    run, terms = log.run, log.run.terms
    workspace = await workspace_of(home, run)
    limits = workspace.settings.limits
    tape = await home.run_store.tapes.load(run.id, call_id) if log.resumed else Tape()
    frozen = workspace.release is not None or terms.tools != "all"
    return Context(
        home,
        workspace,
        Call(log, call_id, tool, tape, limits.approval_hours),
        Access(workspace.settings, frozen, only=() if terms.tools == "reading" else terms.writable),
        session=session_of(run.caller, run.conversation) + "".join(f" {layer}" for layer in terms.layers),
        output_bytes=PROGRAM_OUTPUT_BYTES if uncut else limits.output_bytes,
        writes=terms.writes,
        values=await own_values(home, workspace, run.caller),
        llm=llm,
    )


def inspection(home: Home, workspace: Workspace, caller: str) -> Context:
    """A context for looking at a workspace outside any run. Nothing done in it is stored."""
    log = RunLog(home.run_store, Run(kind="tool", workspace=workspace.id, caller=caller))
    access = Access(workspace.settings, frozen=workspace.release is not None, only=())
    call = Call(log, "inspection", "", Tape())
    return Context(
        home, workspace, call, access, "inspection", PROGRAM_OUTPUT_BYTES, "refuse", "Not in a run."
    )
