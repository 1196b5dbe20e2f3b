"""Running trigger.js, which may read from APIs and files, and has no model."""

import time
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from tinsmith.errors import Invalid, TinsmithError
from tinsmith.loops.definition import TRIGGER, Loop
from tinsmith.loops.schedule import next_due
from tinsmith.loops.shapes import TICK
from tinsmith.runs.shapes import Result
from tinsmith.tools.context import PROGRAM_OUTPUT_BYTES, Context
from tinsmith.tools.sandbox import end_processes, run_job, value_of
from tinsmith.tools.toolbox import settled
from tinsmith_sandbox import Invoke
from tinsmith_sandbox.pool import IDLE_SECONDS

MAX_ITEMS = 10_000
MAX_KEY_CHARACTERS = 300


class TriggerResult(BaseModel):
    """What a trigger found: items by their keys, or the work for one run, or neither."""

    cursor: Any = None
    items: dict[str, Any] = {}
    work: Any = None


async def run_trigger(context: Context, loop: Loop, cursor: Any, deliveries: list[Any]) -> TriggerResult:
    reading = replace(
        context, access=replace(context.access, only=()), writes="refuse", output_bytes=PROGRAM_OUTPUT_BYTES
    )

    async def invoke() -> Any:
        job = Invoke(loop.path(TRIGGER), "default", [{"cursor": cursor, "deliveries": deliveries}])
        outcome = await run_job(reading, job, purpose="trigger")
        if outcome.value_cut:
            raise _bad(f"It returned more than {PROGRAM_OUTPUT_BYTES >> 20} MB.")
        return _finding(value_of(reading, outcome), cursor)

    result = await settled(reading, invoke)
    if TICK.input_of(context.run).cause == "schedule" and not _ticks_again_soon(loop):
        end_processes(reading, "trigger")
    context.call.log.note(*result.notes)
    context.run.logs += result.logs
    return _unwrap(loop, result)


def _ticks_again_soon(loop: Loop) -> bool:
    """Soon enough to find the trigger's process still in the pool."""
    now = time.time()
    return (next_due(loop.settings, now) or now) - now < IDLE_SECONDS


def _unwrap(loop: Loop, result: Result) -> TriggerResult:
    if result.error:
        details = result.error.model_dump(exclude={"code", "message"}) | {"cause": result.error.code}
        raise TinsmithError(
            "trigger_failed", f"{loop.path(TRIGGER)} failed: {result.error.message}", **details
        )
    finding: TriggerResult = result.result
    return finding


def _finding(value: Any, cursor: Any) -> TriggerResult:
    if value in (None, False, ""):  # falsy as JavaScript has it: [] and {} are work
        return TriggerResult(cursor=cursor)
    if not _is_a_list_of_items(value):
        return TriggerResult(cursor=cursor, work=value)
    listed = value["items"]
    if not isinstance(listed, list) or len(listed) > MAX_ITEMS:
        raise _bad(f"`items` must be an array of at most {MAX_ITEMS:,}.")
    items: dict[str, Any] = {}
    for place, item in enumerate(listed):
        key = item.get("key") if isinstance(item, dict) else None
        if type(key) not in (str, int, float) or not 0 < len(str(key)) <= MAX_KEY_CHARACTERS:
            raise _bad(
                f"Item {place} needs a `key`: a number, or text of up to {MAX_KEY_CHARACTERS} characters."
            )
        items.setdefault(str(key).replace("\0", "\ufffd"), item)
    return TriggerResult(cursor=value.get("cursor", cursor), items=items)


def _is_a_list_of_items(value: Any) -> bool:
    """An API's answer may have `items` too. With neither a cursor nor a key, it is the work for one run."""
    if not (isinstance(value, dict) and "items" in value):
        return False
    listed = value["items"]
    keyed = isinstance(listed, list) and any(isinstance(item, dict) and "key" in item for item in listed)
    return keyed or listed == [] or "cursor" in value


def _bad(message: str) -> Invalid:
    return Invalid(
        "bad_trigger", message, "Return { items: [{ key, ... }], cursor }. The cursor has not moved."
    )
