"""Sends a request that may go: it waits its turn and is signed, and a read is tried again."""

import asyncio
import time
from dataclasses import replace

from tinsmith.egress.bindings import Revealed
from tinsmith.egress.exchange import Exchange, to_answer
from tinsmith.egress.hop import Hop
from tinsmith.egress.incoming import BodyStream, Incoming
from tinsmith.egress.notes import note_scrubbed
from tinsmith.egress.pieces import Body, TapedBody
from tinsmith.egress.request_context import RequestContext
from tinsmith.egress.sessions import WholeBody, send_in_session
from tinsmith.egress.target import Target
from tinsmith.egress.throttling import Throttle
from tinsmith.egress.transport import NoAnswer
from tinsmith.errors import TinsmithError, Unavailable
from tinsmith.runs.events import Requested

RETRY_SECONDS = (0.1, 0.5)
REFUSALS = ("address_not_allowed", "host_not_allowed", "rate_limited")
_TRANSIENT = ("connection_failed", "no_answer", "response_broken")


class Sender:
    def __init__(self, hop: Hop, context: RequestContext) -> None:
        self._hop = hop
        self._via = context
        self._call = context.call

    async def read(self, revealed: Revealed) -> Exchange:
        tape = self._call.tape
        tape.reading.add(tape.place)
        exchange = await self._read_with_retries(revealed)
        in_pieces = exchange.streamed or not tape.has_room(exchange.body)
        taped = replace(exchange, streamed=True) if in_pieces else exchange
        tape.remember(self._hop.key, to_answer(taped), self._hop.variant)
        if in_pieces:
            self._hop.rest = await TapedBody(self._call, self._hop.key).record(exchange.body, self._hop.rest)
        return exchange

    async def read_again(self, status: int) -> Body:
        via = self._via
        via.count(lambda: self._hop.row("refused"))
        via.policy.admit(self._hop.request.target)
        revealed, self._hop.rest = via.vault.reveal(self._hop.request, via.issued.credentials), None
        if not revealed.misplaced and not via.policy.as_write(self._hop.request, self._hop.match):
            exchange = await self._read_with_retries(revealed)
            if exchange.status == status and not exchange.failure:
                return exchange.body, self._hop.rest
            if self._hop.rest:
                await self._hop.rest.aclose()
        raise Unavailable("response_not_kept", "The response could not be read again.")

    async def _read_with_retries(self, revealed: Revealed) -> Exchange:
        for delay in RETRY_SECONDS:
            if exchange := await self._try_read(revealed, last=False):
                return exchange
            await asyncio.sleep(delay)
            self._via.count(lambda: self._hop.row("refused"))
        exchange = await self._try_read(revealed, last=True)
        assert exchange
        return exchange

    async def _try_read(self, revealed: Revealed, *, last: bool) -> Exchange | None:
        """None when it is worth another try."""
        row = self._hop.row("read")
        throttle = await self.wait_turn(revealed, row)
        exchange = self._hop.exchange()
        self._audit_only(row)  # or a crash during a slow read would leave no trace of it
        try:
            row.error = "cancelled"
            answered = await self.send(revealed, throttle, exchange, row, may_retry=not last)
        except NoAnswer as error:
            message = f"{self._hop.request.target.authority} gave no answer: {error}."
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
        target = self._hop.request.target
        throttle = Throttle(self._via.pacer, target, revealed)
        waited = await throttle.wait(self._via.policy.host_settings(target).per_second)
        row.throttled_seconds = waited
        self._call.log.run.usage.throttled_seconds += waited
        return throttle

    def _audit_only(self, row: Requested) -> None:
        """Adds no event to the run: the request is the host's own, or has no answer yet."""
        row.tool = self._call.tool
        self._call.log.audit(row)

    async def send(
        self, revealed: Revealed, throttle: Throttle, exchange: Exchange, row: Requested, *, may_retry: bool
    ) -> bool:
        """Fills in the exchange and the row, unless the host asks for another try and may have one."""
        via, target, signed = self._via, self._hop.request.target, revealed
        session = self._hop.match.invoked.session if self._hop.match and self._hop.match.invoked else None

        async def send(method: str, to: Target, unsigned: Revealed) -> BodyStream:
            nonlocal signed
            signed = await via.signer.sign(unsigned, method, to, via.policy, self._audit_only)
            response = await via.transport.send(
                method, to, signed.url, signed.headers, signed.body, via.policy, write=bool(self._hop.write)
            )
            return BodyStream(response, via.scope.settings.limits.response_mb)

        throttle.require_open()
        began = time.perf_counter()
        try:
            response: BodyStream | WholeBody = await (
                send_in_session(session, send, target, revealed)
                if session
                else send(self._hop.request.method, target, revealed)
            )
            row.status, row.error, headers = response.status, None, response.headers
            is_renewable = via.signer.heed(signed, response.status)
            if (is_renewable or await throttle.heed(response.status, headers)) and may_retry:
                response.close()
                return False
            incoming = Incoming(
                response, target, via.vault.scrubber_for(signed), via.issued, list(signed.used.values())
            )
            try:
                await incoming.fill(exchange, headers)
            except TinsmithError as error:
                # The request did arrive, so this is its answer, not a failure to send it.
                done = f"The write was sent and answered {response.status}. " if self._hop.write else ""
                exchange.failure = {**error.as_dict(), "message": done + error.message}
                row.error = error.code
            exchange.time = time.time()
            if exchange.streamed:
                self._hop.rest = await incoming.rest(lambda names: note_scrubbed(self._call, names))
            return True
        finally:
            row.seconds = time.perf_counter() - began
