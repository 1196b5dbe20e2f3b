"""One tool call's part in its run: its tape, its notes, and the rule that an effect happens at most once."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from tinsmith.errors import Conflict, TinsmithError
from tinsmith.runs.consent import USED_STEP, Effect, Listing, NeedsPlan, UsedStep, look_ahead_stopped, refusal
from tinsmith.runs.consent import Halted as Halted
from tinsmith.runs.consent import Suspended as Suspended
from tinsmith.runs.events import ApprovalAsked, ApprovalDecided, Requested
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Approval, Note, PlannedWrite, Question, Usage
from tinsmith.runs.tape import Answer, Slot, Tape
from tinsmith.runs.unfinished import unfinished_work, unknown_outcome

CATCH_UP_SECONDS = 10.0
MAX_NOTES = 20


@dataclass(slots=True)
class Call:
    log: RunLog
    id: str
    """Unique within the run, and the same when the call resumes."""
    tool: str
    tape: Tape
    approval_hours: float = 24
    notes: list[Note] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)
    in_flight: set["asyncio.Task[Answer]"] = field(default_factory=set)
    own_usage: Usage | None = None
    """Set for the host's work on a plan, which is in the audit but is no part of the run."""
    _deciding: asyncio.Lock = field(default_factory=asyncio.Lock)

    def aside(self, tape: Tape) -> "Call":
        """A call that can only read, with an allowance of its own. Nothing stores its tape."""
        return Call(self.log, self.id, self.tool, tape, own_usage=Usage())

    def nested(self, tool: str) -> "Call":
        """The same call, as seen by a tool that it calls in turn."""
        return self if tool == self.tool else replace(self, tool=tool)

    def note(self, code: str, message: str, about: str | None = None) -> None:
        note = Note(code=code, message=message, about=about)
        if note not in self.notes and sum(kept.code == code for kept in self.notes) < MAX_NOTES:
            self.notes.append(note)

    def note_unfinished_work(self, *, failed: bool) -> None:
        for note in unfinished_work(self.tape, failed=failed):
            self.note(note.code, note.message)

    def audit(self, request: Requested) -> None:
        request.call, request.tool = self.id, self.tool
        self.log.audit(request)
        if self.own_usage is None:
            self.log.record(request)

    async def once(
        self,
        key: str,
        perform: Callable[[], Awaitable[Answer]],
        question: Question,
        *,
        granted: bool,
        request: Requested | None = None,
        variant: str = "",
        listing: Listing | None = None,
    ) -> Answer:
        """Do something at most once, with a person's consent unless it is `granted`.

        `perform` raises TinsmithError only when nothing happened; any other failure leaves its fate unknown.
        `request` is audited here, before and after: `perform` only fills in its status and timing.
        Given a `listing`, a write that needs a person raises NeedsPlan instead of asking.
        """
        slot = self.tape.take(key, variant)
        if slot and slot.state == "answered":
            return slot.answer.unwrap()
        if self.own_usage:
            raise look_ahead_stopped(f"Next, the code asks: {question.reason}")
        if slot and slot.state != "asked":
            raise await self._unknown(slot)
        effect = Effect(key, variant, self.tape.place, self.tool, question, request, slot)
        if slot is None:
            await self._catch_up()
        # One at a time, so that a write which needs a person cannot end the call before one that has consent.
        async with self._deciding:
            slot = await self._require_consent(effect, listing, granted=granted)
        slot.state, slot.answer = "sent", Answer({"sent": True})
        # An effect outlives the code that started it, so that its answer is never lost.
        task = asyncio.create_task(self._perform(slot, perform, request))
        self.in_flight.add(task)
        return (await asyncio.shield(task)).unwrap()

    async def confirm(self, key: str, question: Question) -> None:
        """Ask a person a question that no rule can answer. Raises if they refuse."""

        async def nothing() -> Answer:
            return Answer()

        await self.once(key, nothing, question, granted=False)

    async def settle(self) -> None:
        """Wait for effects under way. Raises Halted if one's fate is unknown."""
        tasks = list(self.in_flight)
        self.in_flight.clear()
        if tasks:
            await asyncio.wait(tasks)
            for failure in [task.exception() for task in tasks]:
                if failure:
                    raise failure

    def diverged(self, cause: TinsmithError | None = None) -> Halted:
        sent = [slot.effect for slot in self.tape.slots if slot.effect and slot.answer.data.get("sent")]
        return Halted(
            TinsmithError(
                "replay_diverged",
                "The code went another way when it was resumed, so it was stopped.",
                "`sent` lists what had already happened. Check the API's state before you write again.",
                sent=sent,
                cause=cause and cause.as_dict(),
            )
        )

    async def _catch_up(self) -> None:
        """A request that was under way when the call stopped is made again before the last old effect."""
        left, deadline = 0, 0.0
        while ahead := len(self.tape.effects_ahead):
            if ahead != left:
                left, deadline = ahead, time.monotonic() + CATCH_UP_SECONDS
            elif time.monotonic() > deadline:
                raise self.diverged()
            await asyncio.sleep(0.02)

    def approval_for(self, question: Question) -> Approval:
        """The approval for a question. Until the call has looked ahead, a request is a plan of one."""
        run = self.log.run
        request = question.model_dump(include={"method", "url", "headers", "body", "arguments"})
        plan = [PlannedWrite(**request, title=f"{question.method} {question.url}")] if question.url else []
        return Approval(
            **question.model_dump(),
            plan=plan,
            run=run.id,
            workspace=run.workspace,
            caller=run.caller,
            tool=self.tool,
            expires=time.time() + self.approval_hours * 3600,
        )

    def ask(self, effect: Effect, approval: Approval) -> Suspended:
        if old := effect.asked:
            old.key, old.state, old.effect = "asked again", "answered", None
            self.tape.unsaved[old.seq] = old
        slot = self._slot_for(effect)
        slot.state, slot.answer = "asked", Answer({"approval": approval.id})
        if effect.request:
            effect.request.decision = "asked"
            self.audit(effect.request)
        # One batch holds all three, so an approval is never stored without the tape that it resumes.
        self.log.record(ApprovalAsked(call=self.id, approval=approval))
        self.log.run_store.approvals.add(approval)
        self.log.run_store.tapes.save(self.log.run, self.id, self.tape)
        return Suspended(approval)

    def _slot_for(self, effect: Effect) -> Slot:
        slot = self.tape.add(effect.key, Answer(), effect.description, effect.variant)
        slot.place = effect.place
        return slot

    async def _require_consent(self, effect: Effect, listing: Listing | None, *, granted: bool) -> Slot:
        """The effect's slot, if it may go ahead."""
        step, waiting = (listing.step, listing.waiting) if listing else (None, None)
        if effect.asked:
            approval = await self._answer_to(effect.asked, waiting, granted=granted)
            if approval.decision != "plan" or approval.call is None:
                return await self._follow(effect, approval, step, refused=approval.refuses(0))
        elif waiting:
            raise Suspended(waiting)
        else:
            effect.question = await self._with_doubts(effect)
        doubtful = effect.question.doubtful
        if step and ((refused := step.approval.refuses(step.index)) or not doubtful):
            return await self._follow(effect, step.approval, step, refused=refused)
        if granted and not doubtful and not (listing and listing.overrides_rules):
            return effect.asked or self._slot_for(effect)
        if listing is None:
            raise self.ask(effect, self.approval_for(effect.question))
        if listing.why_not:
            effect.question.reason = f"{listing.why_not} {effect.question.reason}"
        effect.question.changed = listing.overrides_rules
        raise NeedsPlan(effect)

    async def _with_doubts(self, effect: Effect) -> Question:
        if await self.log.run_store.tapes.has_unknown(self.log.run.workspace, effect.key):
            return effect.question.doubted("This was sent before, and nobody knows whether it took effect.")
        if effect.description in self.log.run.terms.sent_before:
            return effect.question.doubted("An earlier attempt at this work sent such a request already.")
        return effect.question

    async def _answer_to(self, slot: Slot, waiting: Approval | None, *, granted: bool) -> Approval:
        approvals = self.log.run_store.approvals
        approval = await approvals.get(slot.answer.data["approval"])
        if waiting and approval.decision:
            raise Suspended(waiting)  # it came after the plan was loaded, so the run is woken once more
        if approval.decision is None and granted and not (approval.doubtful or approval.changed):
            try:
                approval = await approvals.decide(approval, "once", None, "A rule now grants it.")
            except Conflict:  # a person's answer came first
                return await self._answer_to(slot, waiting, granted=False)
        if approval.decision is None:
            raise Suspended(approval)
        self.log.record(ApprovalDecided(call=self.id, approval=approval))
        return approval

    async def _follow(
        self, effect: Effect, approval: Approval, step: UsedStep | None, *, refused: bool
    ) -> Slot:
        """Does as a person has decided."""
        if effect.asked and not refused:
            await self.log.run_store.tapes.forget_unknown(self.log.run.workspace, effect.key)
        slot, request = effect.asked or self._slot_for(effect), effect.request
        if step:  # stored with the intent, so that no step is used twice
            step.slot = slot
            self.tape.add(f"{USED_STEP} {step.approval.id}", Answer({"step": step.index, "slot": slot.seq}))
        if request:
            request.decision = "denied" if refused else "approved"
            request.decided_by, request.answer = approval.decided_by, approval.decision
        if not refused:
            return slot
        if request:
            self.audit(request)
        slot.state, slot.answer = "answered", Answer.failed(error := refusal(approval))
        self.tape.unsaved[slot.seq] = slot
        raise error

    async def _perform(
        self, slot: Slot, perform: Callable[[], Awaitable[Answer]], request: Requested | None
    ) -> Answer:
        await self._declare(slot, request)
        try:
            answer = await perform()
            slot.answer = Answer({**answer.data, "sent": True}, answer.body)
        except TinsmithError as error:
            slot.answer = Answer.failed(error)
            if request:
                request.error = error.code
        except Exception as error:
            if request:
                request.error = "outcome_unknown"
            raise await self._unknown(slot) from error
        finally:
            if request:
                self.audit(request)
        slot.state = "answered"
        await self.save(slot)
        return slot.answer

    async def _declare(self, slot: Slot, request: Requested | None) -> None:
        """Store the intent. It is fenced, so a replica that has lost the run gets no further."""
        if request:
            request.call, request.tool = self.id, self.tool
            self.log.audit(request.model_copy(update={"error": "outcome_unknown"}))
        try:
            await self.save(slot, confirm=True)
        except Halted as halt:
            # The intent is still queued, and must not be stored as a write that may have happened.
            slot.state, slot.answer = "answered", Answer.failed(halt.error)
            self.tape.unsaved[slot.seq] = slot
            self.log.run_store.tapes.save(self.log.run, self.id, self.tape)
            if request:
                request.error = halt.error.code
                self.audit(request)
            raise

    async def _unknown(self, slot: Slot) -> Halted:
        slot.state = "unknown"
        await self.save(slot)
        hint = "Read the API's state to find out. Sending the same write again will ask a person."
        return Halted(TinsmithError(**unknown_outcome(slot.effect).model_dump(), hint=hint))

    async def save(self, slot: Slot, *, confirm: bool = False) -> None:
        """Store the tape now, with this slot as it is."""
        self.tape.unsaved[slot.seq] = slot
        try:
            self.log.make_durable()
            await self.log.share_files()  # first, since the tape says that they were written
            self.log.run_store.tapes.save(self.log.run, self.id, self.tape)
            self.log.save()
            await self.log.run_store.database.commit()
            if confirm and self.log.run_store.replica:
                await (
                    self.log.run_store.replica.confirm()
                )  # the process may have been frozen since the commit
        except TinsmithError as outage:
            # Code that caught this could take it for a failed write, and try again.
            raise Halted(outage) from outage
