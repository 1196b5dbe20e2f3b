"""Asking a workspace to do something: a chat message, or one tool call."""

from collections.abc import Sequence
from typing import Any

import orjson

from tinsmith.agent.direct import result_of
from tinsmith.agent.events import Briefed
from tinsmith.agent.prompt import brief
from tinsmith.errors import Busy, Invalid
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.runs.shapes import Approval, Result, Run, Terms
from tinsmith.service import conversations
from tinsmith.tools.context import inspection, scope_of
from tinsmith.tools.toolbox import tools_on_offer
from tinsmith.workspace.release import Tool
from tinsmith.workspace.workspaces import Workspace

_USUAL, _REHEARSAL = Terms(), Terms(writes="rehearse")


class CallResult(Result):
    run: str
    approval: Approval | None = None

    @classmethod
    def of(cls, run: Run) -> "CallResult":
        return cls(**dict(result_of(run)), run=run.id, approval=run.approval)


async def chat(
    home: Home,
    caller: Caller,
    ref: str,
    message: str,
    *,
    conversation: str | None = None,
    rehearse: bool = False,
    history: Sequence[dict[str, Any]] = (),
) -> Run:
    """Start the agent on a message, after any `history` that the client keeps. It runs in the background."""
    workspace = await home.workspaces.open(caller.reach(ref))
    if not message.strip():
        raise Invalid("bad_request", "The message is empty.")
    home.models.names(workspace.settings)
    message = without_secrets(home, workspace, message)
    task = {"message": message, "continues": conversation is not None}
    if history:
        task["history"] = without_secrets(home, workspace, list(history))
    conversation = await conversations.join(home, caller, workspace.id, conversation, title=message)
    return await home.runner.start(
        new_run("chat", workspace, caller, task, conversation=conversation, rehearse=rehearse)
    )


async def call_tool(
    home: Home, caller: Caller, ref: str, name: str, arguments: Any, *, rehearse: bool = False
) -> CallResult:
    """Run one tool with no model, until it ends or waits."""
    workspace = await home.workspaces.open(caller.reach(ref))
    task = {"tool": name, "arguments": without_secrets(home, workspace, arguments)}
    run = await home.runner.perform(new_run("tool", workspace, caller, task, rehearse=rehearse))
    if run.error and run.error.code == "busy":
        raise Busy(**run.error.model_dump())
    return CallResult.of(run)


async def list_tools(home: Home, caller: Caller, ref: str) -> list[Tool]:
    return await tools_on_offer(inspection(home, await home.workspaces.open(caller.reach(ref)), caller.name))


async def briefing(home: Home, caller: Caller, ref: str) -> Briefed:
    """The system prompt and tool definitions that the agent would get now."""
    return await brief(inspection(home, await home.workspaces.open(caller.reach(ref)), caller.name))


def new_run(
    kind: str,
    workspace: Workspace,
    caller: Caller,
    task: dict[str, Any],
    *,
    conversation: str | None = None,
    rehearse: bool = False,
) -> Run:
    """A run stays on the release that it began with, whatever is activated meanwhile."""
    return Run(
        kind=kind,
        workspace=workspace.id,
        release=workspace.release and workspace.release.release,
        caller=caller.name,
        conversation=conversation,
        input=task,
        terms=_REHEARSAL if rehearse else _USUAL,
    )


def without_secrets(home: Home, workspace: Workspace, value: Any) -> Any:
    """People paste tokens. The value would go on to the database, the model and the sandbox."""
    text = orjson.dumps(value).decode()
    scrubbed = home.gate.scrub(scope_of(workspace), text)
    return value if scrubbed == text else orjson.loads(scrubbed)
