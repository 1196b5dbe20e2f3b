"""The audit rows of what the server sends for itself, outside any call: notices and OAuth token requests."""

import time
from typing import Literal

from tinsmith.runs.log import without_port
from tinsmith.runs.shapes import new_id
from tinsmith.store.database import Database
from tinsmith.store.tables.runs import audit


def audit_own_request(
    database: Database,
    *,
    workspace: str,
    caller: str,
    run: str = "",
    tool: str,
    url: str,
    host: str,
    operation: str,
    decision: Literal["notice", "read", "refused"],
    status: int | None,
    error: str | None,
) -> None:
    database.put(
        audit,
        id=new_id("req"),
        time=time.time(),
        run=run,
        workspace=workspace,
        caller=caller,
        tool=tool,
        method="POST",
        url=url,
        host=host,
        hostname=without_port(host),
        operation=operation,
        decision=decision,
        decided_by=None,
        answer=None,
        rule=None,
        status=status,
        error=error,
    )
