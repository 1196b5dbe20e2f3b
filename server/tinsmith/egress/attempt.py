"""Decides what becomes of one request: it is replayed, refused, rehearsed, planned, asked about or sent."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from tinsmith.egress.bindings import Revealed
from tinsmith.egress.erasing import erase_sent_credentials
from tinsmith.egress.exchange import Exchange, from_answer, to_answer
from tinsmith.egress.hop import Hop
from tinsmith.egress.notes import has_error_in_body
from tinsmith.egress.pieces import TapedBody
from tinsmith.egress.plans.look_ahead import LookAhead
from tinsmith.egress.policy import operation_for
from tinsmith.egress.questions import has_headers, question_about, warning_about
from tinsmith.egress.request_context import RequestContext
from tinsmith.egress.sending import REFUSALS, Sender
from tinsmith.egress.sent import notice_credentials, notice_sign_in
from tinsmith.errors import Forbidden, NotFound, TinsmithError, Unavailable
from tinsmith.runs.consent import Listing, NeedsPlan, refusal
from tinsmith.runs.shapes import Question
from tinsmith.runs.tape import Answer, Slot
from tinsmith.sources.kinds import rehearse


class RequestAttempt:
    def __init__(self, hop: Hop, context: RequestContext) -> None:
        self._hop = hop
        self._sender = Sender(hop, context)
        self._via = context
        self._call = context.call

    async def take(self) -> Exchange:
        via = self._via
        notice_credentials(self._hop.request, via.scope.catalog, via.traffic.responses, via.issued)
        if via.issued.sent:
            self._call.log.erase_credentials = partial(erase_sent_credentials, issued=via.issued)
        exchange = await self._from_tape_or_api()
        via.traffic.responses.add(exchange)
        notice_sign_in(self._hop.request, exchange, via.vault.credentials, via.issued)
        return exchange

    async def _from_tape_or_api(self) -> Exchange:
        tape = self._call.tape
        if tape.sealed:
            return self._recorded()
        earlier = tape.peek(self._hop.key, self._hop.variant)
        if earlier and earlier.state == "asked":
            return await self._decide(earlier)
        if earlier and earlier.effect:
            # What has happened has happened, whatever the settings say now.
            return await self._once(None, Question(reason=""), granted=False)
        recalled = (answer := tape.recall(self._hop.key, self._hop.variant)) and from_answer(answer.unwrap())
        if recalled and await self._restore_body(recalled):
            return recalled
        return await self._decide(None)

    async def _restore_body(self, exchange: Exchange) -> bool:
        """False if it was streamed, and none of it is on the tape."""
        if exchange.streamed and (body := TapedBody(self._call, self._hop.key)).is_on_tape:
            read_again = None if exchange.write else lambda: self._sender.read_again(exchange.status)
            exchange.body, self._hop.rest = await body.replay(read_again)
            return True
        return not exchange.streamed

    def _recorded(self) -> Exchange:
        answer = self._call.tape.recall(self._hop.key, self._hop.variant)
        exchange = answer and from_answer(answer)
        if not exchange or exchange.streamed:
            why = "had a response too long to record" if exchange else "was never recorded"
            message = f"{self._hop.request.method} {self._hop.request.target.url[:300]} {why}."
            raise NotFound(
                "not_recorded", message, "Make the request that was recorded, or record the test again."
            )
        return exchange

    async def _decide(self, asked: Slot | None) -> Exchange:
        request, via, scope = self._hop.request, self._via, self._via.scope
        if scope.catalog:
            self._hop.match = operation_for(
                scope.catalog, request.method, request.target.url, request.body, request.media_type
            )
        if scope.look_ahead and (made_up := self._plan(scope.look_ahead)):
            return made_up
        try:
            if asked is None:
                self._via.count(lambda: self._hop.row("refused"))
            via.policy.admit(request.target)
            write = self._hop.write = via.policy.as_write(request, self._hop.match)
            if write and scope.writes == "rehearse" and asked is None:
                return self._rehearse()
            revealed = via.vault.reveal(request, via.issued.credentials)
            if scope.writes == "refuse" and (write or revealed.misplaced):
                what = (
                    "is a write" if write else f"needs a person's consent to send {revealed.misplaced[0][0]}"
                )
                message = f"{request.method} {request.target.url[:300]} {what}, and this code may only read."
                raise Forbidden("write_refused", message, "If it changes nothing, name it under `reads`.")
        except TinsmithError as error:
            self._call.audit(self._hop.row("refused", error=error.code))
            if asked is None:
                self._call.tape.add(self._hop.key, Answer.failed(error), variant=self._hop.variant)
            raise
        via.issued.touch(revealed.used)
        if not (write or revealed.misplaced or asked):
            return await self._sender.read(revealed)
        granting = (
            via.policy.granting_rule(write, request.target, self._call.tool, scope.seen) if write else None
        )
        granted = not write or bool(granting)
        tool = None if scope.seen is None else self._call.tool
        rule = None if granted else self._hop.rule(request.target)
        unseen = bool(write and tool and not granted and via.policy.grants(write, request.target, tool, None))
        question = question_about(request, revealed, rule, tool, via.issued.sent_scrubber, unseen=unseen)
        if rule and write and not write.has_rule:
            question.rule = question.rule_tool = None
            question.reason += " Nothing shows which operation it runs, so no rule is offered."
        elif rule and self._hop.match and self._hop.match.invoked and self._hop.match.invoked.may_only_read:
            question.read_rule = rule
        if asked:
            await self._require_as_shown(asked)
        plans = scope.plans if write and scope.writes == "send" else None
        warning = warning_about(request, revealed)
        listing = await plans.find_to_send(request, self._hop.key, warning) if plans else None
        granted = granted and not revealed.misplaced
        return await self._once(
            revealed, question, granted=granted, rule=granting, asked=bool(asked), listing=listing
        )

    def _plan(self, ahead: LookAhead) -> Exchange | None:
        """A write's made-up answer. None for what is read, or refused, as it would be at any other time."""
        request, via, scope, match = self._hop.request, self._via, self._via.scope, self._hop.match
        write, revealed = via.policy.as_write(request, match), None
        with suppress(TinsmithError):
            via.policy.admit(request.target)
            revealed = via.vault.reveal(request, via.issued.credentials)
        if not (write and revealed):
            ahead.require_real_request(request)
            return None
        self._hop.write, warning = write, warning_about(request, revealed)
        if scope.plans and (refused := scope.plans.find(request, self._hop.key, warning).step):
            raise refusal(refused.approval)
        exchange = self._hop.exchange()
        exchange.rehearsed = True
        exchange.status, exchange.headers, exchange.body = ahead.add(
            request,
            (self._hop.key, self._hop.variant),
            match=match,
            catalog=scope.catalog,
            rule=self._hop.rule(request.target),
            granted=not warning and via.policy.grants(write, request.target, self._call.tool, scope.seen),
            warning=warning,
            sent=via.issued.sent_scrubber,
        )
        return exchange

    async def _require_as_shown(self, asked: Slot) -> None:
        """Consent is for the request that was shown, down to its destination and every header."""
        approval = await self._call.log.run_store.approvals.get(asked.answer.data["approval"])
        request = self._hop.request
        is_same_origin = (approval.url or "").startswith(f"{request.target.origin}/")
        if not (is_same_origin and has_headers(approval, request.headers, self._via.issued.credentials)):
            raise self._call.diverged()

    def _rehearse(self) -> Exchange:
        request, exchange = self._hop.request, self._hop.exchange()
        exchange.rehearsed, exchange.time = True, time.time()
        exchange.status, exchange.headers, exchange.body = rehearse(self._hop.match, request.message)
        self._call.audit(self._hop.row("rehearsed", status=exchange.status))
        planned = question_about(
            request, None, self._hop.rule(request.target), None, self._via.issued.sent_scrubber
        )
        self._call.log.run.plan.append(planned.model_copy(update={"reason": "Rehearsed, not sent."}))
        self._call.tape.add(self._hop.key, to_answer(exchange), variant=self._hop.variant)
        return exchange

    async def _once(
        self,
        revealed: Revealed | None,
        question: Question,
        *,
        granted: bool,
        rule: str | None = None,
        asked: bool = False,
        listing: Listing | None = None,
    ) -> Exchange:
        row = self._hop.row("granted" if self._hop.write else "read", rule=rule)
        exchange, throttle = self._hop.exchange(), None
        if revealed and (granted or asked or (listing and listing.step)):
            throttle = await self._sender.wait_turn(revealed, row)

        async def perform() -> Answer:
            assert revealed and throttle, "only what is granted, asked about or planned is performed"
            try:
                await self._sender.send(revealed, throttle, exchange, row, may_retry=False)
            except TinsmithError as error:
                if error.code in REFUSALS:
                    row.decision = "refused"
                raise
            row.error_in_body = has_error_in_body(exchange)
            if exchange.streamed:
                body = TapedBody(self._call, self._hop.key)
                self._hop.rest = await body.record(exchange.body, self._hop.rest)
            return to_answer(exchange)

        try:
            answer = await self._call.once(
                self._hop.key,
                perform,
                question,
                granted=granted,
                request=row,
                variant=self._hop.variant,
                listing=listing,
            )
        except (NeedsPlan, asyncio.CancelledError):
            if listing and not (asked or row.call):  # the code will make it again, and it counts then
                self._call.log.run.usage.requests -= 1
            raise
        if exchange.status:
            return exchange
        replayed = from_answer(answer)
        assert replayed
        if not await self._restore_body(replayed):
            message = f"This was sent and answered {replayed.status}, but the response was too long to keep."
            raise Unavailable("response_not_kept", message, "Do not send it again: read the API's state.")
        return replayed
