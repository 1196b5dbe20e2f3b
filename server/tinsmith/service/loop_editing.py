"""Adding a loop, changing its settings, and removing it."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from tomlkit.exceptions import ConvertError

from tinsmith.agent.prompt import prompt_text
from tinsmith.errors import Conflict, Invalid
from tinsmith.home import Home
from tinsmith.loops import firing
from tinsmith.loops.calling import tool_named
from tinsmith.loops.definition import CHECK, CONTRACT, LOG, STATE, TRIGGER, Loop, loops_in, open_loop
from tinsmith.loops.forgetting import forget, has_run
from tinsmith.loops.shapes import LoopStatus
from tinsmith.loops.status import shown_settings, statuses
from tinsmith.people.caller import Caller
from tinsmith.service.authoring import remove_folder
from tinsmith.service.versions import require_unchanged
from tinsmith.tools.contracts import accept_arguments
from tinsmith.workspace.editing import editing, table
from tinsmith.workspace.settings import validate_settings


class GivenSchedule(BaseModel):
    model_config = ConfigDict(extra="forbid")

    run: str | None = Field(None, description="A tool or a workflow to call with no agent")
    arguments: dict[str, Any] | None = None
    every: str | None = None
    cron: str | None = None
    timezone: str | None = None
    webhook_secret_env: str | None = None


class NewLoop(GivenSchedule):
    name: str
    goal: str = Field("", description="Put into a contract with the usual boundaries and procedure")
    contract: str = Field("", description="A whole contract, instead of a goal or `run`")


class LoopEdit(GivenSchedule):
    """What is left out goes back to its default. The loop's other settings stay as they are."""

    daily_cost: float | None = None
    daily_runs: int | None = None
    version: str
    """Of the settings that the person saw."""


async def add_loop(home: Home, caller: Caller, workspace_id: str, new: NewLoop) -> LoopStatus:
    """It takes nothing from an earlier loop of its name, but keeps what was prepared for a first one."""
    _require_editor(home, caller, workspace_id)
    if not new.run:  # which takes only settings, and those are never frozen
        await home.workspaces.require_draft(workspace_id)
    async with home.lock("loop settings", workspace_id):
        loop = Loop(await home.workspaces.at(workspace_id, None), new.name)
        if any(each.name.casefold() == new.name.casefold() for each in loops_in(loop.workspace)):
            message = f"{workspace_id} already has a loop {new.name!r}."
            raise Conflict("already_exists", message, "Change that one, or choose another name.")
        if sum(map(bool, (new.goal.strip(), new.contract.strip(), new.run))) != 1:
            raise Invalid("bad_request", "A loop needs just one of a goal, a contract and a tool to run.")
        schedule = new.model_dump(include=set(GivenSchedule.model_fields))
        await _require_sound(home, Loop(await home.workspaces.open(workspace_id), new.name), schedule)
        if await has_run(home, loop):
            await _erase(home, caller, loop)
        else:
            await forget(home, loop, caller.name)
        _save(home, loop, schedule)
        if not new.run:
            folder = loop.workspace.files
            contract = new.contract or prompt_text("contract", "loops").format(goal=new.goal)
            folder.write(loop.path(CONTRACT), contract.encode())
            for file in (STATE, LOG):
                folder.write(loop.path(file), b"", append=True)
    [status] = await statuses(home, [await open_loop(home, workspace_id, new.name)])
    return status


async def change_loop(home: Home, caller: Caller, workspace_id: str, name: str, edit: LoopEdit) -> None:
    _require_editor(home, caller, workspace_id)
    async with home.lock("loop settings", workspace_id):
        loop = await open_loop(home, workspace_id, name)
        require_unchanged(f"the settings of {name}", shown_settings(loop), edit.version)
        if not (edit.run or loop.has(CONTRACT)):
            raise Invalid("bad_request", f"{name} has no contract, so it needs a tool to run.")
        settings = edit.model_dump(exclude={"version"})
        await _require_sound(home, loop, settings)
        _save(home, loop, settings)


async def remove_loop(home: Home, caller: Caller, workspace_id: str, name: str) -> None:
    """Its runs under way are cancelled. Its settings, queue and history go, and in a draft its files."""
    _require_editor(home, caller, workspace_id)
    async with home.lock("loop settings", workspace_id):
        loop = await open_loop(home, workspace_id, name)
        await _erase(home, caller, loop)


async def _erase(home: Home, caller: Caller, loop: Loop) -> None:
    served = Loop(await home.workspaces.open(loop.workspace.id), loop.name)
    workspace_id, folder = loop.workspace.id, home.workspaces.folder(loop.workspace.id)
    if any(map(served.has, (CONTRACT, TRIGGER, CHECK))):  # a release would go on serving them
        await home.workspaces.require_draft(workspace_id)
    await firing.pause(home, loop, f"{caller.name} is removing it.")
    with editing(folder) as document:
        document.get("loops", {}).pop(loop.name, None)
    if not served.workspace.release:
        await remove_folder(home, caller, workspace_id, folder, f"loops/{loop.name}", every_kind=True)
    await forget(home, loop, caller.name)


def _require_editor(home: Home, caller: Caller, workspace_id: str) -> None:
    caller.require("admin")
    home.workspaces.require_own(workspace_id)


async def _require_sound(home: Home, loop: Loop, settings: dict[str, Any]) -> None:
    given = {key: value for key, value in settings.items() if value is not None}
    wanted = validate_settings({"loops": {loop.name: given}}).loop(loop.name)
    if wanted.run:
        tool = await tool_named(home, loop, wanted.run)
        # A webhook or a trigger may bring the arguments that are missing now.
        if not (wanted.webhook_secret_env or loop.has(TRIGGER)):
            accept_arguments(tool, [wanted.arguments])


def _save(home: Home, loop: Loop, settings: dict[str, Any]) -> None:
    """None takes a setting out."""
    with editing(home.workspaces.folder(loop.workspace.id)) as document:
        saved = table(document, "loops", loop.name)
        try:
            for key, value in settings.items():
                if value is None:
                    saved.pop(key, None)
                elif saved.get(key) != value:
                    saved[key] = value
        except ConvertError:
            raise Invalid("bad_arguments", "Settings cannot hold a null.", "Leave it out.") from None
