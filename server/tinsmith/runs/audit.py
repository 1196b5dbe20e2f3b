"""The audit: a row for each outbound request, and the search over them."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from typing import Annotated, Any
from urllib.parse import quote, quote_plus

import sqlalchemy as sa
from pydantic import BaseModel, Field, ValidationInfo, WithJsonSchema, field_validator

from tinsmith.runs.log import without_port
from tinsmith.sources.messages import READ_METHODS
from tinsmith.store.database import Database
from tinsmith.store.tables.runs import audit


class AuditRow(BaseModel):
    id: str
    time: float
    workspace: str
    caller: str
    run: str
    tool: str
    method: str
    url: str
    host: str
    operation: str | None
    decision: str
    decided_by: str | None = Field(description="The person who approved or denied it")
    answer: str | None = Field(description="The approval's decision, such as once, always or deny")
    rule: str | None = Field(description="The rule that granted it")
    status: int | None
    error: str | None


_WAYS_TO_WRITE = [{"format": "date-time"}, {"format": "date"}, {"maxLength": 0}]
_DayOrTime = Annotated[datetime | None, WithJsonSchema({"type": "string", "anyOf": _WAYS_TO_WRITE})]


class AuditSearch(BaseModel, str_strip_whitespace=True):
    """A row must meet every condition. An empty one is none."""

    q: str = Field("", description="Any part of the URL, in any case")
    writes: bool = Field(False, description="Leave out plain reads, rehearsed writes and notices")
    decision: str = ""
    caller: str = ""
    decided_by: str = ""
    workspace: str = ""
    run: str = ""
    host: str = Field("", description="A whole host name, with or without its port")
    since: _DayOrTime = Field(None, description="A day or a time, in UTC unless it names a zone")
    until: _DayOrTime = Field(None, description="The same. A day counts whole")

    @field_validator("since", "until", mode="before")
    @classmethod
    def _from_day(cls, given: Any, about: ValidationInfo) -> Any:
        try:
            day = date.fromisoformat(given)
        except (TypeError, ValueError):
            return datetime.fromisoformat(given) if given and isinstance(given, str) else given or None
        return datetime.combine(day, time.max if about.field_name == "until" else time.min)


async def search_audit(
    database: Database, search: AuditSearch, *, limit: int, before: str | None = None
) -> list[AuditRow]:
    """Newest first."""
    query = audit.select().where(*_conditions(search)).order_by(audit.c.id.desc()).limit(limit)
    rows = await database.rows(query.where(audit.c.id < before) if before else query)
    return [AuditRow(**row._mapping) for row in rows]


def _conditions(search: AuditSearch) -> Iterator[sa.ColumnElement[bool]]:
    equal = search.model_dump(include={"caller", "decision", "decided_by", "run"})
    equal["workspace"] = search.workspace.partition("@")[0]
    if host := search.host.lower():
        equal |= {"hostname": without_port(host), "host": host if host != without_port(host) else ""}
    yield from (audit.c[name] == value for name, value in equal.items() if value)
    if search.q:
        # People type a record's name as they know it, and the URL holds it escaped.
        spellings = {search.q, quote(search.q, safe="/:?&="), quote(search.q, safe=""), quote_plus(search.q)}
        yield sa.or_(*(audit.c.url.icontains(text, autoescape=True) for text in sorted(spellings)))
    if search.writes:
        yield audit.c.decision.not_in(("read", "rehearsed", "notice"))
        yield (audit.c.decision != "refused") | audit.c.method.not_in(sorted(READ_METHODS))
    if search.since:
        yield audit.c.time >= _seconds(search.since)
    if search.until:
        yield audit.c.time <= _seconds(search.until)


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
