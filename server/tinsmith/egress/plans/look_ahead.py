"""Collects the writes of code that is looking ahead, and answers each with something made up."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, urlencode

from tinsmith.egress.bindings import decoded_login
from tinsmith.egress.exchange import from_answer
from tinsmith.egress.outgoing import Outgoing, is_json_text, media_type
from tinsmith.egress.plans.branches import PlannedBranches
from tinsmith.egress.plans.changes import fields_of
from tinsmith.egress.plans.made_up import MadeUpAnswers, Pattern, references
from tinsmith.egress.plans.steps import Step
from tinsmith.egress.questions import shown_request, shown_url
from tinsmith.egress.scrub import Scrubber
from tinsmith.errors import Forbidden
from tinsmith.runs.consent import look_ahead_stopped
from tinsmith.runs.shapes import PlannedWrite
from tinsmith.runs.tape import Tape
from tinsmith.sources.messages import WholeResponse
from tinsmith.wording import counted
from tinsmith.workspace.catalog import Catalog, Match

MAX_WRITES = 5000
MAX_BODY_BYTES = 16 << 20
MAX_SAME_READS = 5
# How JavaScript spells a field, or a cookie, that a made-up answer lacked.
_LACKING = re.compile(r"\bundefined\b|^(Bearer )?null$")
_ID = re.compile(r"(?<=/)(?!v[0-9]+/)[^/]*[0-9][^/]*")
_TITLE_CHARS = 120
_BRANCH_NAMES = ("branch", "ref")
_STRING_OR_REFERENCE = re.compile(r'"(?:[^"\\]|\\.)*+"|(⟨[^⟩]*⟩)')


Precedents = Mapping[tuple[str, str | None], WholeResponse]
"""Real answers to imitate, by method and operation."""


def precedents_on(tape: Tape) -> Precedents:
    exchanges = filter(None, (from_answer(slot.answer) for slot in tape.slots if slot.effect))
    return {
        (each.method, each.operation): (each.status, [("content-type", media_type(each.headers))], each.body)
        for each in exchanges
        if 200 <= each.status < 300 and not each.streamed
    }


class LookAhead:
    def __init__(self, tape: Tape, first: tuple[str, str], *, skip: int | None = None) -> None:
        """`first` is the key and variant of the write that needed a person. It is always step 0.

        With `skip`, this only finds out what the code does when that step is denied.
        """
        self.tape = tape
        self.skip = skip
        self.precedents: Precedents = {}
        self._first: tuple[str, str] | None = first
        self._made_up = MadeUpAnswers()
        self._found: dict[int, tuple[Step, PlannedWrite]] = {}
        self._latest_at: dict[str, int] = {}
        self._branches = PlannedBranches()
        self._bytes = 0
        self._reads_since_write: Counter[tuple[str, bytes]] = Counter()

    @property
    def found(self) -> list[tuple[Step, PlannedWrite]]:
        """The writes collected, in order. It is empty if the code did not come to the first write again."""
        return [] if self._first else [self._found[index] for index in sorted(self._found)]

    def require_real(self, what: str, *texts: str) -> None:
        """Stop the look-ahead if these texts hold a made-up value, which must never leave the server."""
        if self.skip is not None:
            raise look_ahead_stopped(f"The code goes on to {what}.")
        if reference := self._made_up.first_in(*texts):
            raise look_ahead_stopped(f"Next, {what} needs the answer to step {reference.step + 1}.")

    def require_real_request(self, request: Outgoing) -> None:
        self._require_whole(request)
        self._reads_since_write[read := (request.target.url, request.body)] += 1
        if self._reads_since_write[read] > MAX_SAME_READS:
            raise look_ahead_stopped("The code reads the same again and again, as if waiting for a write.")
        texts = [request.target.url, *(decoded_login(text) or text for _, text in request.headers)]
        self.require_real(f"a request to {request.target.authority}", *texts, request.body.decode("latin-1"))

    def add(
        self,
        request: Outgoing,
        identity: tuple[str, str],
        *,
        match: Match | None,
        catalog: Catalog | None,
        rule: str,
        granted: bool,
        warning: str | None,
        sent: Scrubber,
    ) -> WholeResponse:
        """Collect a write, and make up its answer.

        `identity` is its key and variant, and `sent` hides credentials from the person.
        """
        if identity == self._first:
            index, self._first = 0, None
        else:
            self._require_whole(request)
            index = len(self._found) + (self._first is not None)
            self._require_room(index, request)
        self._bytes += len(request.body)
        self._reads_since_write.clear()
        step = self._step(request, identity[0], index, catalog, warning)
        title = _title(match, sent.scrub_text(rule))
        write = PlannedWrite(
            **_shown(request, match, step, sent),
            title=title,
            granted=granted,
            warning=warning,
            after=step.after,
        )
        self._found[index] = step, write
        if index == self.skip:
            raise Forbidden("denied", "A person skipped this write.")
        if real := self.precedents.get((request.method, match.operation.id if match else None)):
            return self._made_up.answer_like(index, real, request.message)
        return self._made_up.answer(index, match, request.message)

    def _require_whole(self, request: Outgoing) -> None:
        texts = [request.target.url, *(text for _, text in request.headers)]
        if self._found and any(map(_LACKING.search, texts)):
            raise look_ahead_stopped("The next request needs a value that only a real answer has.")

    def _require_room(self, index: int, request: Outgoing) -> None:
        if index >= MAX_WRITES:
            raise look_ahead_stopped(f"A plan is cut at {counted(MAX_WRITES, 'write')}.")
        if self._bytes + len(request.body) > MAX_BODY_BYTES:
            raise look_ahead_stopped(f"A plan is cut at {MAX_BODY_BYTES >> 20} MB of bodies.")

    def _step(
        self, request: Outgoing, key: str, index: int, catalog: Catalog | None, warning: str | None
    ) -> Step:
        pattern, address = self._made_up.pattern, request.target.url
        url, body = pattern(address), pattern(request.body.decode("latin-1"))
        headers = [(name, pattern(text)) for name, text in request.headers]
        addressed = {each.step for each in references(url, *(text for _, text in headers))}
        after = addressed | {each.step for each in references(body)}
        # Of two changes to one record, the later decides how it ends.
        earlier = self._latest_at.get(address)
        if earlier is not None and index and request.method != "POST":
            after.add(earlier)
        self._latest_at[address] = index
        fields = fields_of(request.body.decode(errors="replace"), request.media_type)
        reading = _reading_of(request, catalog)
        query = self._branch_query(request, fields or {}, reading)
        return Step(
            key=key,
            place=self.tape.place,
            method=request.method,
            url=url,
            headers=headers,
            body=body if any(references(body)) else None,
            warning=warning,
            after=sorted(after),
            readable=not (addressed or warning) and earlier is None and None not in (reading, query),
            query=query or "",
            fields=None if fields is None else list(fields),
        )

    def _branch_query(self, request: Outgoing, fields: dict[str, Any], reading: Match | None) -> str | None:
        """The query with which to read the file that a write changes on a branch.

        A forge takes a file's branch in the body of a write, but in the query of a read.

        None if the branch is known only from an earlier write's answer.
        """
        query = dict(parse_qsl(request.target.query))
        branch = self._branches.to_read({n: v for n, v in (query | fields).items() if isinstance(v, str)})
        taken = {each.key for each in reading.operation.contract.parameters} if reading else set()
        parameter = next((name for name in _BRANCH_NAMES if ("query", name) in taken), "")
        if not (branch and parameter) or parameter in query:
            return ""
        return None if self._made_up.first_in(branch) else urlencode({parameter: branch})


def _title(match: Match | None, rule: str) -> str:
    """The heading of a write in a plan. With no spec, paths that differ only in an id get the same."""
    if match and match.invoked:  # a summary is the server's own claim, so the name stands alone
        return f"{match.spec.name}: {', '.join(match.invoked.names)}"[:_TITLE_CHARS] if match.names else rule
    if match:
        return " ".join(match.operation.summary.split()).partition(". ")[0].rstrip(".")[:_TITLE_CHARS] or rule
    return _ID.sub("*", rule)


def _reading_of(request: Outgoing, catalog: Catalog | None) -> Match | None:
    """The GET that shows a write's record.

    There is none for a POST to a list, whose first page says nothing.
    """
    match = catalog.match("GET", request.target.url) if catalog and request.method != "GET" else None
    if match is None or match.invoked:
        return None
    if request.method != "POST":
        return match
    contents = (each for response in match.operation.contract.successes[:1] for each in response.contents)
    return None if any("array" in content.schema.types for content in contents) else match


def _shown(request: Outgoing, match: Match | None, step: Step, sent: Scrubber) -> dict[str, Any]:
    body = request.body
    if step.body:
        body = b"".join(p.encode("latin-1") if isinstance(p, str) else str(p).encode() for p in step.body)
        if is_json_text(body):  # it stays JSON where a number is not known yet
            text = body.decode(errors="replace")
            body = _STRING_OR_REFERENCE.sub(lambda m: f'"{m[1]}"' if m[1] else m[0], text).encode()
    spelled = replace(request, headers=[(name, _text(value)) for name, value in step.headers], body=body)
    return {**shown_request(spelled, match, sent), "url": shown_url(_text(step.url), match, sent)}


def _text(pattern: Pattern) -> str:
    return "".join(map(str, pattern))
