"""What a frozen agent needs of its workflows, which are built on top of this package."""

from typing import Any, Protocol

from tinsmith.agent.model_caller import ModelCaller
from tinsmith.tools.context import Context
from tinsmith.workspace.release import Tool


class WorkflowTools(Protocol):
    async def offered(self, context: Context) -> list[Tool]: ...

    async def call(self, context: Context, model_caller: ModelCaller, arguments: Any) -> None: ...


def with_workflows(context: Context) -> WorkflowTools | None:
    """The workflows as the agent's tools. None where the agent may call no workflow."""
    may_call = context.access.frozen and context.run.terms.tools != "reading"
    return context.home.workflow_tools if may_call else None
