"""Reads the records that a plan's writes would change."""

import asyncio
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from tinsmith.egress.plans.steps import Before, Step
from tinsmith.errors import TinsmithError
from tinsmith.people.values import fetch_as_caller
from tinsmith.runs.call import Halted
from tinsmith.runs.tape import Tape
from tinsmith.tools.context import Context
from tinsmith_sandbox import Request, Response

READS_AT_ONCE = 16
MAX_SHOWN_BYTES = 2 << 20
MAX_KEPT_BYTES = 32 << 20
_OF_THE_WRITE = re.compile(r"content-.*|if-.*|(x-)?idempotency-key|digest|prefer")


async def read_before(context: Context, steps: Mapping[int, Step]) -> dict[int, Before]:
    """Read the records that the steps would change, by index. One that cannot be read is left out."""
    found: dict[int, Before] = {}
    waiting, room = iter(steps.items()), MAX_KEPT_BYTES
    call = context.call.aside(Tape())
    scope = replace(context.scope(await context.catalog()), writes="refuse")

    async def read_some() -> None:
        nonlocal room
        for index, step in waiting:
            if room <= 0:
                return
            headers = [(n, str(text[0])) for n, text in step.headers if not _OF_THE_WRITE.fullmatch(n)]
            url = str(step.url[0])
            if step.query:
                url += f"{'&' if '?' in url else '?'}{step.query}"
            request = Request("GET", url, headers, b"", "manual")
            reader = replace(call, tape=Tape())
            with suppress(TinsmithError, Halted):
                response = await fetch_as_caller(context.home, context.workspace, request, scope, reader)
                if response.rest:
                    await response.rest.aclose()
                elif before := _shown_part(step, response):
                    size = len(json.dumps(before.value))
                    if size <= MAX_SHOWN_BYTES:
                        found[index], room = before, room - size

    with suppress(TimeoutError):
        async with asyncio.timeout(context.workspace.settings.limits.seconds):
            await asyncio.gather(*(read_some() for _ in range(min(READS_AT_ONCE, len(steps)))))
    return found


def _shown_part(step: Step, response: Response) -> Before | None:
    """What a plan shows of a record: the fields that are set, or all of it if it is removed or replaced."""
    if response.status in (404, 410):
        return Before(exists=False)
    if response.status != 200:
        return None
    try:
        text = response.body.decode()
    except ValueError:
        return None
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        record = text
    if step.method != "DELETE" and step.fields is not None and isinstance(record, dict):
        shown = {name: record[name] for name in step.fields if name in record}
        return Before(value=shown) if shown else None
    return Before(value=record) if step.method in ("PUT", "DELETE") else None
