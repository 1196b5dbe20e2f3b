"""Decides what becomes of one request: it is replayed, refused, rehearsed, planned, asked about or sent."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from tinsmith.egress.bindings import Revealed
from tinsmith.egress.erasing import erase_sent_credentials
from tinsmith.egress.exchange import Exchange, from_answer, to_answer
from tinsmith.egress.notes import has_error_in_body
from tinsmith.egress.pieces import TapedBody
from tinsmith.egress.plans.look_ahead import LookAhead
from tinsmith.egress.policy import operation_for
from tinsmith.egress.questions import has_headers, question_about, warning_about
from tinsmith.egress.request_context import RequestContext
from tinsmith.egress.sending import REFUSALS, Sender
from tinsmith.egress.sent import notice_credentials, notice_sign_in
from tinsmith.egress.tracked_request import TrackedRequest
from tinsmith.errors import Forbidden, NotFound, TinsmithError, Unavailable
from tinsmith.runs.consent import Listing, NeedsPlan, refusal
from tinsmith.runs.shapes import Question
from tinsmith.runs.tape import Answer, Slot
from tinsmith.sources.kinds import rehearse


class RequestAttempt:
    def __init__(self, tracked: TrackedRequest, context: RequestContext) -> None:
        self._tracked = tracked
        self._sender = Sender(tracked, context)
        self._context = context
        self._call = context.call

    async def take(self) -> Exchange:
        request, context = self._tracked.request, self._context
        notice_credentials(request, context.scope.catalog, context.traffic.responses, context.issued)
        if context.issued.sent:
            self._call.log.erase_credentials = partial(erase_sent_credentials, issued=context.issued)
        exchange = await self._from_tape_or_api()
        context.traffic.responses.add(exchange)
        notice_sign_in(request, exchange, context.bindings.credentials, context.issued)
        return exchange

    async def _from_tape_or_api(self) -> Exchange:
        tape = self._call.tape
        if tape.sealed:
            return self._recorded()
        earlier = tape.peek(self._tracked.key, self._tracked.variant)
        if earlier and earlier.state == "asked":
            return await self._decide(earlier)
        if earlier and earlier.effect:
            # What has happened has happened, whatever the settings say now.
            return await self._once(None, Question(reason=""), granted=False)
        answer = tape.recall(self._tracked.key, self._tracked.variant)
        recalled = answer and from_answer(answer.unwrap())
        if recalled and await self._restore_body(recalled):
            return recalled
        return await self._decide(None)

    async def _restore_body(self, exchange: Exchange) -> bool:
        """Give a streamed exchange its body again, from the tape. False if none of it is there."""
        if exchange.streamed and (body := TapedBody(self._call, self._tracked.key)).is_on_tape:
            read_again = None if exchange.write else lambda: self._sender.read_again(exchange.status)
            exchange.body, self._tracked.rest = await body.replay(read_again)
            return True
        return not exchange.streamed

    def _recorded(self) -> Exchange:
        answer = self._call.tape.recall(self._tracked.key, self._tracked.variant)
        exchange = answer and from_answer(answer)
        if not exchange or exchange.streamed:
            why = "had a response too long to record" if exchange else "was never recorded"
            message = f"{self._tracked.request.method} {self._tracked.request.target.url[:300]} {why}."
            raise NotFound(
                "not_recorded", message, "Make the request that was recorded, or record the test again."
            )
        return exchange

    async def _decide(self, asked: Slot | None) -> Exchange:
        request, context, scope = self._tracked.request, self._context, self._context.scope
        if scope.catalog:
            self._tracked.match = operation_for(
                scope.catalog, request.method, request.target.url, request.body, request.media_type
            )
        if scope.look_ahead and (made_up := self._plan(scope.look_ahead)):
            return made_up
        try:
            if asked is None:
                context.count(lambda: self._tracked.row("refused"))
            context.policy.admit(request.target)
            write = self._tracked.write = context.policy.as_write(request, self._tracked.match)
            if write and scope.writes == "rehearse" and asked is None:
                return self._rehearse()
            revealed = context.bindings.reveal(request, context.issued.credentials)
            if scope.writes == "refuse" and (write or revealed.misplaced):
                what = (
                    "is a write" if write else f"needs a person's consent to send {revealed.misplaced[0][0]}"
                )
                message = f"{request.method} {request.target.url[:300]} {what}, and this code may only read."
                raise Forbidden("write_refused", message, "If it changes nothing, name it under `reads`.")
        except TinsmithError as error:
            self._call.audit(self._tracked.row("refused", error=error.code))
            if asked is None:
                self._call.tape.add(self._tracked.key, Answer.failed(error), variant=self._tracked.variant)
            raise
        context.issued.touch(revealed.used)
        if not (write or revealed.misplaced or asked):
            return await self._sender.read(revealed)
        policy = context.policy
        granting = policy.granting_rule(write, request.target, self._call.tool, scope.seen) if write else None
        granted = not write or bool(granting)
        tool = None if scope.seen is None else self._call.tool
        rule = None if granted else self._tracked.rule(request.target)
        unseen = bool(write and tool and not granted and policy.grants(write, request.target, tool, None))
        sent = context.issued.sent_scrubber
        question = question_about(request, self._tracked.match, revealed, rule, tool, sent, unseen=unseen)
        if rule and write and not write.has_rule:
            question.rule = question.rule_tool = None
            question.reason += " Nothing shows which operation it runs, so no rule is offered."
        elif rule and (invoked := self._tracked.invoked) and invoked.may_only_read:
            question.read_rule = rule
        if asked:
            await self._require_as_shown(asked)
        plans = scope.plans if write and scope.writes == "send" else None
        warning = warning_about(request, revealed)
        listing = await plans.find_to_send(request, self._tracked.key, warning) if plans else None
        granted = granted and not revealed.misplaced
        return await self._once(
            revealed, question, granted=granted, rule=granting, asked=bool(asked), listing=listing
        )

    def _plan(self, ahead: LookAhead) -> Exchange | None:
        """A write's made-up answer. None for what is read, or refused, as it would be at any other time."""
        request, match = self._tracked.request, self._tracked.match
        context, scope = self._context, self._context.scope
        write, revealed = context.policy.as_write(request, match), None
        with suppress(TinsmithError):
            context.policy.admit(request.target)
            revealed = context.bindings.reveal(request, context.issued.credentials)
        if not (write and revealed):
            ahead.require_real_request(request)
            return None
        self._tracked.write, warning = write, warning_about(request, revealed)
        if scope.plans and (refused := scope.plans.find(request, self._tracked.key, warning).step):
            raise refusal(refused.approval)
        exchange = self._tracked.exchange()
        exchange.rehearsed = True
        exchange.status, exchange.headers, exchange.body = ahead.add(
            request,
            (self._tracked.key, self._tracked.variant),
            match=match,
            catalog=scope.catalog,
            rule=self._tracked.rule(request.target),
            granted=not warning and context.policy.grants(write, request.target, self._call.tool, scope.seen),
            warning=warning,
            sent=context.issued.sent_scrubber,
        )
        return exchange

    async def _require_as_shown(self, asked: Slot) -> None:
        """Raise unless this is the request that was shown, down to its destination and every header."""
        approval = await self._call.log.run_store.approvals.get(asked.answer.data["approval"])
        request = self._tracked.request
        is_same_origin = (approval.url or "").startswith(f"{request.target.origin}/")
        if not (is_same_origin and has_headers(approval, request.headers, self._context.issued.credentials)):
            raise self._call.diverged()

    def _rehearse(self) -> Exchange:
        request, exchange = self._tracked.request, self._tracked.exchange()
        exchange.rehearsed, exchange.time = True, time.time()
        exchange.status, exchange.headers, exchange.body = rehearse(self._tracked.match, request.message)
        self._call.audit(self._tracked.row("rehearsed", status=exchange.status))
        rule, sent = self._tracked.rule(request.target), self._context.issued.sent_scrubber
        planned = question_about(request, self._tracked.match, None, rule, None, sent)
        self._call.log.run.plan.append(planned.model_copy(update={"reason": "Rehearsed, not sent."}))
        self._call.tape.add(self._tracked.key, to_answer(exchange), variant=self._tracked.variant)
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
        """Send a write, or ask about it, through `Call.once`, which sees that it is never sent twice."""
        row = self._tracked.row("granted" if self._tracked.write else "read", rule=rule)
        exchange, throttle = self._tracked.exchange(), None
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
                body = TapedBody(self._call, self._tracked.key)
                self._tracked.rest = await body.record(exchange.body, self._tracked.rest)
            return to_answer(exchange)

        try:
            answer = await self._call.once(
                self._tracked.key,
                perform,
                question,
                granted=granted,
                request=row,
                variant=self._tracked.variant,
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
