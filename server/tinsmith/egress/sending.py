"""Sends a request that may go: it waits its turn and is signed, and a read is tried again."""

import asyncio
import time
from dataclasses import replace

from tinsmith.egress.bindings import Revealed
from tinsmith.egress.exchange import Exchange, to_answer
from tinsmith.egress.incoming import BodyStream, Incoming
from tinsmith.egress.notes import note_scrubbed
from tinsmith.egress.pieces import Body, TapedBody
from tinsmith.egress.request_context import RequestContext
from tinsmith.egress.sessions import WholeBody, send_in_session
from tinsmith.egress.target import Target
from tinsmith.egress.throttling import Throttle
from tinsmith.egress.tracked_request import TrackedRequest
from tinsmith.egress.transport import NoAnswer
from tinsmith.errors import TinsmithError, Unavailable
from tinsmith.runs.events import Requested

RETRY_SECONDS = (0.1, 0.5)
REFUSALS = ("address_not_allowed", "host_not_allowed", "rate_limited")
_TRANSIENT = ("connection_failed", "no_answer", "response_broken")


class Sender:
    def __init__(self, tracked: TrackedRequest, context: RequestContext) -> None:
        self._tracked = tracked
        self._context = context
        self._call = context.call

    async def read(self, revealed: Revealed) -> Exchange:
        tape = self._call.tape
        tape.reading.add(tape.place)
        exchange = await self._read_with_retries(revealed)
        in_pieces = exchange.streamed or not tape.has_room(exchange.body)
        taped = replace(exchange, streamed=True) if in_pieces else exchange
        tape.remember(self._tracked.key, to_answer(taped), self._tracked.variant)
        if in_pieces:
            self._tracked.rest = await TapedBody(self._call, self._tracked.key).record(
                exchange.body, self._tracked.rest
            )
        return exchange

    async def read_again(self, status: int) -> Body:
        context = self._context
        context.count(lambda: self._tracked.row("refused"))
        context.policy.admit(self._tracked.request.target)
        revealed, self._tracked.rest = (
            context.bindings.reveal(self._tracked.request, context.issued.credentials),
            None,
        )
        if not revealed.misplaced and not context.policy.as_write(self._tracked.request, self._tracked.match):
            exchange = await self._read_with_retries(revealed)
            if exchange.status == status and not exchange.failure:
                return exchange.body, self._tracked.rest
            if self._tracked.rest:
                await self._tracked.rest.aclose()
        raise Unavailable("response_not_kept", "The response could not be read again.")

    async def _read_with_retries(self, revealed: Revealed) -> Exchange:
        for delay in RETRY_SECONDS:
            if exchange := await self._try_read(revealed, last=False):
                return exchange
            await asyncio.sleep(delay)
            self._context.count(lambda: self._tracked.row("refused"))
        exchange = await self._try_read(revealed, last=True)
        assert exchange
        return exchange

    async def _try_read(self, revealed: Revealed, *, last: bool) -> Exchange | None:
        """Send a read once. None if it failed in a way that is worth another try."""
        row = self._tracked.row("read")
        throttle = await self.wait_turn(revealed, row)
        exchange = self._tracked.exchange()
        self._audit_only(row)  # or a crash during a slow read would leave no trace of it
        try:
            row.error = "cancelled"
            answered = await self.send(revealed, throttle, exchange, row, may_retry=not last)
        except NoAnswer as error:
            message = f"{self._tracked.request.target.authority} gave no answer: {error}."
            exchange.failure = Unavailable("no_answer", message, "Try again later.").as_dict()
        except TinsmithError as error:
            exchange.failure = error.as_dict()
        else:
            if not answered:
                return None
        finally:
            row.error = exchange.failure["code"] if exchange.failure else row.error
            if row.error in REFUSALS:
                row.decision = "refused"
            self._call.audit(row)
        return None if row.error in _TRANSIENT and not last else exchange

    async def wait_turn(self, revealed: Revealed, row: Requested) -> Throttle:
        target = self._tracked.request.target
        throttle = Throttle(self._context.pacer, target, revealed)
        waited = await throttle.wait(self._context.policy.host_settings(target).per_second)
        row.throttled_seconds = waited
        self._call.log.run.usage.throttled_seconds += waited
        return throttle

    def _audit_only(self, row: Requested) -> None:
        """Audit a request with no event in the run, since it is the host's own or has no answer yet."""
        row.tool = self._call.tool
        self._call.log.audit(row)

    async def send(
        self, revealed: Revealed, throttle: Throttle, exchange: Exchange, row: Requested, *, may_retry: bool
    ) -> bool:
        """Send the request once, and fill in the exchange and the row.

        Returns False, with the exchange left empty, if the API asks for another try and `may_retry` allows
        it.
        """
        context, target, signed = self._context, self._tracked.request.target, revealed
        session = invoked.session if (invoked := self._tracked.invoked) else None

        async def send(method: str, to: Target, unsigned: Revealed) -> BodyStream:
            nonlocal signed
            signed = await context.signer.sign(unsigned, method, to, context.policy, self._audit_only)
            response = await context.transport.send(
                method,
                to,
                signed.url,
                signed.headers,
                signed.body,
                context.policy,
                write=bool(self._tracked.write),
            )
            return BodyStream(response, context.scope.settings.limits.response_mb)

        throttle.require_open()
        began = time.perf_counter()
        try:
            response: BodyStream | WholeBody = await (
                send_in_session(session, send, target, revealed)
                if session
                else send(self._tracked.request.method, target, revealed)
            )
            row.status, row.error, headers = response.status, None, response.headers
            is_renewable = context.signer.heed(signed, response.status)
            if (is_renewable or await throttle.heed(response.status, headers)) and may_retry:
                response.close()
                return False
            incoming = Incoming(
                response,
                target,
                context.bindings.scrubber_for(signed),
                context.issued,
                list(signed.used.values()),
            )
            try:
                await incoming.fill(exchange, headers)
            except TinsmithError as error:
                # The request did arrive, so this is its answer, not a failure to send it.
                done = f"The write was sent and answered {response.status}. " if self._tracked.write else ""
                exchange.failure = {**error.as_dict(), "message": done + error.message}
                row.error = error.code
            exchange.time = time.time()
            if exchange.streamed:
                self._tracked.rest = await incoming.rest(lambda names: note_scrubbed(self._call, names))
            return True
        finally:
            row.seconds = time.perf_counter() - began
