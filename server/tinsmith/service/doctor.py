"""Whether this machine and this home are fit to serve. Each check does the real thing."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from importlib.metadata import version
from typing import Literal

from pydantic import BaseModel

from tinsmith.errors import TinsmithError
from tinsmith.files.snapshot import Snapshot
from tinsmith.home import Home
from tinsmith.models.catalog import ModelFacts, retirement
from tinsmith.net.certificates import trusted_context
from tinsmith.notify.destinations import Destination, probe
from tinsmith.people.caller import ADMIN, Caller
from tinsmith.tools.context import inspection
from tinsmith.tools.sandbox import run_job, value_of
from tinsmith.workspace.notify_settings import holds_credential, is_variable
from tinsmith.workspace.settings import Settings
from tinsmith.workspace.workspaces import Workspace
from tinsmith_sandbox import Snippet

_SMALLEST_CONTEXT = 8192
_TOOLS_HINT = (
    "The agent needs tool calls. On a server of your own, turn them on: "
    "--jinja for llama.cpp, --enable-auto-tool-choice for vLLM."
)
_READY = {
    "type": "function",
    "function": {
        "name": "ready",
        "description": "Say that you are ready.",
        "parameters": {"type": "object", "properties": {}},
    },
}


class Diagnosis(BaseModel):
    check: str
    status: Literal["ok", "warning", "failed"] = "ok"
    detail: str


async def examine_server(home: Home, caller: Caller) -> list[Diagnosis]:
    """Run the checks on a home that is being served."""
    caller.require("admin")
    return await examine(nullcontext(home))


async def examine(opening: AbstractAsyncContextManager[Home]) -> list[Diagnosis]:
    """Open a home, and run every check. A home that does not open is a finding too."""
    findings = []
    try:
        async with opening as home:
            await home.run_store.page(limit=1)
            findings.append(
                Diagnosis(check="database", detail=f"{home.database.engine.dialect.name}, up to date")
            )
            for check in (_deno, _walls, _certificates, _workspaces, _notices, _models):
                try:
                    async for finding in check(home):
                        findings.append(finding)
                except TinsmithError as error:
                    findings.append(_failure(check.__name__.strip("_"), error))
    except TinsmithError as error:
        findings.append(_failure("database" if "database" in error.code else "home", error))
    return findings


async def _deno(home: Home) -> AsyncIterator[Diagnosis]:
    context = inspection(home, Workspace("doctor", Snapshot({}), Settings()), ADMIN.name)
    value_of(context, await run_job(context, Snippet("true")))
    yield Diagnosis(check="deno", detail=f"{version('deno')} runs code")


async def _walls(home: Home) -> AsyncIterator[Diagnosis]:
    walls = home.pool.walls()
    yield Diagnosis(check="walls", detail="in force: " + ", ".join(name for name in walls if walls[name]))
    if missing := [name for name in walls if not walls[name]]:
        yield Diagnosis(check="walls", status="warning", detail=f"this machine lacks: {', '.join(missing)}")


async def _certificates(home: Home) -> AsyncIterator[Diagnosis]:
    count = trusted_context(home.config.environ).cert_store_stats()["x509_ca"]
    yield Diagnosis(
        check="certificates", status="ok" if count else "warning", detail=f"{count} trusted authorities"
    )


async def _workspaces(home: Home) -> AsyncIterator[Diagnosis]:
    for name in home.workspaces.ids():
        check = f"workspace {name}"
        try:
            workspace = await home.workspaces.at(name, None)
            home.gate.check(workspace.settings)
        except TinsmithError as error:
            yield _failure(check, error)
            continue
        for error_in_spec in (await home.workspaces.catalog(workspace)).errors.values():
            yield _failure(check, error_in_spec)
        needed = [
            name for name, secret in workspace.settings.bound_secrets.items() if secret.from_environment
        ]
        if unset := [name for name in needed if name not in home.config.environ]:
            yield Diagnosis(
                check=check, status="warning", detail=f"not set on the server: {', '.join(unset)}"
            )


async def _notices(home: Home) -> AsyncIterator[Diagnosis]:
    """Nobody is told anything: `tinsmith notify test` does that."""
    wanted = False
    for name in home.workspaces.ids():
        try:
            settings = home.workspaces.settings(name)
        except TinsmithError:  # reported with the workspace
            continue
        of_loops = [Destination(loop.notify, of_loop=True) for loop in settings.loops.values() if loop.notify]
        for destination in dict.fromkeys([*map(Destination, settings.notify), *of_loops]):
            wanted = True
            yield await _destination(home, name, destination)
    if wanted and not home.config.public_url:
        detail = "TINSMITH_PUBLIC_URL is not set, so the links in notices work only on this machine."
        yield Diagnosis(check="notify", status="warning", detail=detail)


async def _destination(home: Home, workspace_id: str, destination: Destination) -> Diagnosis:
    check = f"notify {workspace_id}"
    try:
        contacted = await probe(home, workspace_id, destination)
    except TinsmithError as error:
        return _failure(check, error)
    if not is_variable(destination.written) and holds_credential(destination.written):
        detail = f"The agent can read the credential in the URL of {destination.name}. Use a HOOK_* variable."
        return Diagnosis(check=check, status="warning", detail=detail)
    found = "answers" if contacted else f"is well formed; `tinsmith notify test {workspace_id}` tries it"
    return Diagnosis(check=check, detail=f"{destination.name} {found}")


async def _models(home: Home) -> AsyncIterator[Diagnosis]:
    """The server's own models and each workspace's, once for each way in which they are set up."""
    every_settings, checked = [], []
    for workspace_id in home.workspaces.ids():
        with suppress(TinsmithError):  # reported with the workspace
            every_settings.append((await home.workspaces.at(workspace_id, None)).settings)
    if not every_settings or (
        home.config.environ.get("TINSMITH_MODEL") and all(each.model for each in every_settings)
    ):
        every_settings.append(Settings())
    no_model = None
    for settings in every_settings:
        try:
            names = home.models.names(settings)
        except TinsmithError as error:
            no_model = error
            continue
        for name in names:
            if (setup := (name, settings.models.get(name))) not in checked:
                checked.append(setup)
                async for finding in _model(home, name, settings):
                    yield finding
    if no_model and await _serves_only_releases(home):
        yield Diagnosis(
            check="model", detail="none is set. Tools run without one; a chat or `llm()` needs one"
        )
    elif no_model:
        yield Diagnosis(check="model", status="warning", detail=no_model.with_hint)


async def _serves_only_releases(home: Home) -> bool:
    states = [await home.workspaces.state(name) for name in home.workspaces.ids()]
    return bool(states) and all(state.frozen for state in states)


async def _model(home: Home, name: str, settings: Settings) -> AsyncIterator[Diagnosis]:
    """One call, streamed and with a tool, as a chat's are."""
    question = [{"role": "user", "content": "Call the tool named ready."}]
    try:
        reply = await home.models.reply(
            [name], question, tools=[_READY], settings=settings, on_text=lambda _: None
        )
    except TinsmithError as error:
        yield _failure("model", error)
        return
    await home.models.ask_context(name, settings)
    facts = home.models.facts(name, settings)
    price = "" if reply.cost is not None else "; its price is unknown"
    yield Diagnosis(check="model", detail=f"{name} answered in {reply.seconds:.1f} s{price}")
    no_call = None if reply.tool_calls else f"{name} did not call the tool that it was given. {_TOOLS_HINT}"
    warnings = [no_call, facts.guess_warning, _context_warning(facts), retirement(name)]
    for warning in filter(None, warnings):
        yield Diagnosis(check="model", status="warning", detail=warning)


def _context_warning(facts: ModelFacts) -> str | None:
    if facts.context < _SMALLEST_CONTEXT:
        return f"{facts.name} has a context of {facts.context:,} tokens, too few for the agent's work."
    if facts.context > (most := facts.listed.get("max_input_tokens") or facts.context):
        return (
            f"`context` for {facts.name} is {facts.context:,}, but the model takes {most:,} tokens at most."
        )
    return None


def _failure(check: str, error: TinsmithError) -> Diagnosis:
    return Diagnosis(check=check, status="failed", detail=error.with_hint)
