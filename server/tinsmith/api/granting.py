"""The route that adds a rule to a workspace's settings."""

from fastapi import Request
from pydantic import BaseModel, Field

from tinsmith.api.routing import asker, new_router
from tinsmith.service import granting

router = new_router("workspaces", "/workspaces")


class Grant(BaseModel, extra="forbid"):
    rule: str = Field(max_length=2000)
    tool: str | None = Field(None, description="Only for this tool, in releases")


@router.post("/{id}/rules")
async def add_rule(request: Request, id: str, body: Grant) -> Grant:
    """Allow a host or grant a write. It counts at once, also while the workspace is frozen."""
    return Grant(rule=await granting.allow(*asker(request), id, body.rule, body.tool), tool=body.tool)
