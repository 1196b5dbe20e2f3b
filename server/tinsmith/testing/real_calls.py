"""Finding a real call whose write succeeded, so that a test can have its answers without sending it."""

from dataclasses import dataclass

import sqlalchemy as sa

from tinsmith.egress.exchange import Exchange, from_answer
from tinsmith.errors import Conflict
from tinsmith.runs.deliveries import order_on
from tinsmith.runs.tape import Slot
from tinsmith.runs.tapes import fingerprint
from tinsmith.store.tables.runs import tapes
from tinsmith.testing.recordings import CallOrigin
from tinsmith.tools.context import Context
from tinsmith_sandbox import Delivery

_RECENT_WRITES = 200
_CANDIDATES = 3


@dataclass(frozen=True)
class RealCall:
    origin: CallOrigin
    slots: list[Slot]
    order: list[Delivery]


async def real_calls_like(context: Context, tool: str, made: list[Exchange]) -> list[RealCall]:
    """Real calls that resemble a test's call, the likeliest first.

    Only running the test shows if one fits.
    """
    found: list[RealCall] = []
    for run_id, call_id in await _candidates(context, made):
        run = await context.home.run_store.get(run_id)
        # What a release's callers did is theirs, and must not end up in a file.
        if run.release is None or run.caller == context.run.caller:
            try:
                tape = await context.home.run_store.tapes.load(run_id, call_id)
            except Conflict:  # sealed with a key that is gone
                continue
            starts = [slot for slot in tape.slots if slot.key.startswith("start ")]
            start = next(
                (slot for slot in starts if slot.key == f"start {tool}"), starts[0] if starts else None
            )
            slots = [slot for slot in tape.slots if _is_usable(slot)]
            if start and any(slot.effect for slot in slots):
                origin = CallOrigin(run=run_id, **start.answer.data)
                found.append(RealCall(origin, slots, order_on(tape.slots, origin.seed)))
        if len(found) == _CANDIDATES:
            break
    return found


async def _candidates(context: Context, made: list[Exchange]) -> list[tuple[str, str]]:
    """The ids of runs and calls that resemble the requests in `made`.

    First come those that made the same write. Then those that wrote to the same URL, as when a body holds the
    time. Last come those with the same first read, as when the tool no longer gets as far as its write.
    """
    workspace, writes = context.workspace.id, [each for each in made if each.write][:_RECENT_WRITES]
    calls = sa.select(tapes.c.run, tapes.c.call).where(tapes.c.workspace == workspace)
    calls = calls.where(tapes.c.state == "answered").order_by(tapes.c.run.desc()).limit(_RECENT_WRITES)
    recent = calls.where(tapes.c.effect.is_not(None)).with_only_columns(tapes.c.run).correlate(None)
    likenesses = (
        tapes.c.fingerprint.in_([fingerprint(workspace, each.key) for each in writes]),
        tapes.c.run.in_(recent)
        & tapes.c.effect.in_([fingerprint(workspace, f"{w.method} {w.url}") for w in writes]),
        tapes.c.run.in_(recent) & (tapes.c.key == fingerprint(workspace, made[0].key)),
    )
    rows = [row for like in likenesses for row in await context.home.database.rows(calls.where(like))]
    return list(dict.fromkeys((row.run, row.call) for row in rows))


def _is_usable(slot: Slot) -> bool:
    exchange = from_answer(slot.answer)
    if exchange is None:
        return slot.is_model_answer
    return not (exchange.streamed or exchange.failure or (exchange.write and exchange.status >= 400))
