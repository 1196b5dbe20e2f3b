"""What is recorded about a release, beside its files."""

import time
from typing import Any, Literal

from pydantic import BaseModel, Field


class Tool(BaseModel):
    """A tool's contract."""

    name: str
    description: str = ""
    parameters: dict[str, Any] = {"type": "object"}
    tested: bool = False
    primitive: bool = False
    asynchronous: bool = True


class ReleasedTool(Tool):
    writes: list[str] = Field([], description="The writes that its tests saw it make, as rules")


class Release(BaseModel):
    version: Literal[1] = 1
    release: int
    digest: str
    created: float = Field(default_factory=time.time)
    created_by: str
    files: dict[str, str] = Field(description="Each file's SHA-256")
    tools: list[ReleasedTool]
