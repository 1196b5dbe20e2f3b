"""Webhooks that wake a loop. A delivery needs the secret, as a signature or a token, and counts once."""

import hashlib
import hmac
import time
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from tinsmith.errors import Busy, Conflict, Unauthorized
from tinsmith.home import Home
from tinsmith.loops import queue
from tinsmith.loops.definition import Loop
from tinsmith.loops.firing import ensure_row
from tinsmith.notify.signatures import signature
from tinsmith.runs.shapes import new_id
from tinsmith.store.tables.loops import items, loops

MAX_BODY_BYTES = 1 << 20
MAX_WAITING = 10_000
TOLERANCE_SECONDS = 300


def unsigned() -> Unauthorized:
    """The refusal of a delivery. It is the same for every cause, so nobody learns which loops exist."""
    hint = "Check the URL, the loop's webhook_secret_env, that variable's value, and the sender's clock."
    return Unauthorized("bad_signature", "This is not a delivery with a loop's signature or token.", hint)


def delivery_key(home: Home, loop: Loop, headers: Mapping[str, str], body: bytes) -> str:
    """Names the delivery by what was signed, since anything else could be changed in a replay."""
    secret = home.config.environ.get(loop.settings.webhook_secret_env or "")
    if not secret:
        raise unsigned()
    if "webhook-signature" in headers:
        signed = _standard(secret, headers, body)
    else:  # as GitHub and Gitea sign
        expected = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
        signed = body if _same(headers.get("x-hub-signature-256", ""), expected) else None
    signed = _bearer(secret, headers) if signed is None else signed
    if signed is None:
        raise unsigned()
    return f"hook:{hashlib.sha256(signed).hexdigest()[:32]}"


async def receive(home: Home, loop: Loop, key: str, payload: Any) -> None:
    """Store a delivery, and wake the loop. One that is busy or paused gets it later."""

    def transact(connection: sa.Connection) -> None:
        if queue.count(connection, loop, "delivered", "queued") >= MAX_WAITING:
            raise Busy("backlog_full", f"{MAX_WAITING:,} deliveries are waiting.", "Send it again later.")
        insert = home.database.insert(items).values(queue.new_row(loop, key, payload, "delivered"))
        if not connection.execute(insert.on_conflict_do_nothing().returning(items.c.key)).first():
            raise Conflict("replayed", "This delivery has been received before.")
        connection.execute(loops.update().where(loop.owns(loops)).values(wake=time.time()))

    await ensure_row(home, loop)
    await home.database.write(transact)
    home.changed_loops.put_nowait((loop.workspace.id, loop.name))


def _standard(secret: str, headers: Mapping[str, str], body: bytes) -> bytes | None:
    """The Standard Webhooks scheme. Gives the delivery's id."""
    sent_id, sent_at = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
    try:
        expected = signature(secret, sent_id, sent_at, body)
        recent = abs(time.time() - int(sent_at)) <= TOLERANCE_SECONDS
    except (ValueError, OverflowError):
        return None
    matches = any(_same(each, expected) for each in headers["webhook-signature"].split())
    return sent_id.encode() if sent_id and recent and matches else None


def _bearer(secret: str, headers: Mapping[str, str]) -> bytes | None:
    """Gives the delivery's id. Two with the same body are two, unless their sender names them alike."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if not (scheme.lower() == "bearer" and _same(token.strip(), secret.strip())):
        return None
    return (headers.get("idempotency-key") or headers.get("webhook-id") or new_id("hook")).encode()


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())
