"""A test's recording: what APIs and models answered, as a file that reads well in a diff."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from tinsmith.digests import digest_of
from tinsmith.egress.exchange import Exchange, normal_key, to_answer
from tinsmith.errors import Invalid, TinsmithError, first_fault
from tinsmith.files.base import Files
from tinsmith.runs.tape import Answer, Slot, Tape
from tinsmith.testing.pruning import Path, Reads, Shapes, kept, pruned, was_read
from tinsmith.tools.host import llm_key
from tinsmith_sandbox import Delivery

FOLDER = "recordings"
RECORD_AGAIN = (
    "Record again, with `await tinsmith.test({ rerecord: true })` or `tinsmith test ID --rerecord`."
)


class RecordedBody(BaseModel):
    """The body of a recorded request or response. At most one of `data`, `text` and `base64` is set."""

    data: dict[str, Any] | list[Any] | None = None
    text: str | None = None
    base64: str | None = None
    dropped: frozenset[Path] = Field(frozenset(), exclude=True)
    """Where `data` holds fillers, in place of values that nothing read."""

    @classmethod
    def of(cls, content: bytes, *, exact: bool) -> "RecordedBody | None":
        """The body for these bytes.

        JSON is kept as data, which loses its spacing, unless that must be `exact`.
        """
        with suppress(ValueError, RecursionError):
            body = cls(data=json.loads(content))
            if body.data is not None and (body.content == content or not exact):
                return body
        try:
            return cls(text=content.decode()) if content else None
        except UnicodeDecodeError:
            return cls(base64=base64.b64encode(content).decode())

    def keeping(self, reads: Reads) -> "RecordedBody":
        """The body with only the fields that were read, if it is JSON."""
        parsed, dropped = RecordedBody.of(self.content, exact=False), set[Path]()
        data = pruned(parsed.data, reads, dropped) if parsed and parsed.data else None
        return RecordedBody(data=data, dropped=frozenset(dropped)) if dropped else self

    @property
    def content(self) -> bytes:
        if self.data is not None:
            return json.dumps(self.data, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
        return self.text.encode() if self.text else base64.b64decode(self.base64 or "")


class RecordedRequest(BaseModel):
    method: str
    url: str
    body: RecordedBody | None = None
    key: str | None = None
    """The request's key on a tape, where its body was too long to keep."""
    variant: str = ""
    """A digest of its headers, if the recording has the same request with others."""
    rule: str
    spec: str | None = None
    operation: str | None = None
    write: Literal["real", "rehearsed"] | None = None
    status: int
    headers: list[str] = []
    response: RecordedBody | None = None
    failure: dict[str, Any] | None = None
    time: float = 0.0

    @classmethod
    def of(cls, exchange: Exchange, *, exact: bool = False) -> "RecordedRequest":
        whole = exchange.key == normal_key(exchange.method, exchange.url, exchange.request_body)
        return cls(
            method=exchange.method,
            url=exchange.url,
            body=RecordedBody.of(exchange.request_body, exact=True),
            key=None if whole else exchange.key,
            variant=exchange.variant,
            rule=exchange.rule,
            spec=exchange.spec,
            operation=exchange.operation,
            write=("rehearsed" if exchange.rehearsed else "real") if exchange.write else None,
            status=exchange.status,
            headers=[f"{name}: {value}" for name, value in exchange.headers],
            response=RecordedBody.of(exchange.body, exact=exact),
            failure=exchange.failure,
            time=exchange.time,
        )

    @property
    def exchange(self) -> Exchange:
        return Exchange(
            self.method,
            self.url,
            self.body.content if self.body else b"",
            rule=self.rule,
            operation=self.operation,
            spec=self.spec,
            write=self.write is not None,
            rehearsed=self.write == "rehearsed",
            status=self.status,
            headers=[line.partition(": ")[::2] for line in self.headers],
            body=self.response.content if self.response else b"",
            time=self.time,
            failure=self.failure and {name: self.failure.get(name) for name in ("code", "message", "hint")},
            key=self.key or "",
            variant=self.variant,
        )


class RecordedAnswer(BaseModel):
    """One `llm()` call."""

    prompt: str
    shape: dict[str, Any] | None = None
    answer: Any = None

    @classmethod
    def of(cls, taped: Answer) -> "RecordedAnswer":
        """From a tape's answer. One that a replay took from a recording has only its value."""
        data = taped.data
        return cls(prompt=data.get("prompt", ""), shape=data.get("schema"), answer=data["value"])


class CallOrigin(BaseModel):
    """The real call that a tool's call was taken from, and the clock and seed that it had."""

    run: str
    clock: float
    seed: str


class RecordedCall(BaseModel):
    tool: str
    """The tool's name, or the test file's for the requests that the test made itself."""
    origin: CallOrigin | None = None
    requests: list[RecordedRequest] = []
    llm: list[RecordedAnswer] = []
    order: list[Delivery] = []
    """The order in which it heard its answers and timers. Kept only if the test fails without it."""


class Recording(BaseModel):
    version: Literal[1, 2]
    """Version 1 holds every response whole. Version 2 holds only the fields that were read."""
    test: str
    clock: AwareDatetime
    env: dict[str, str] = {}
    """The `NL_*` that the code names: placeholders, and the values of plain ones."""
    masked: list[str] = []
    """The fields that were masked in its requests. A request is looked up with the same ones masked."""
    calls: list[RecordedCall] = []

    @classmethod
    def blank(cls, test: str, clock: float, env: dict[str, str]) -> "Recording":
        return cls(version=2, test=test, clock=datetime.fromtimestamp(int(clock), UTC), env=env)

    @property
    def exchanges(self) -> list[Exchange]:
        return [request.exchange for request in self.requests]

    @property
    def requests(self) -> list[RecordedRequest]:
        return [request for call in self.calls for request in call.requests]

    def keeping(self, reads: Mapping[str, Reads]) -> "Recording":
        """A copy whose responses have only the fields that were read. `reads` are by URL."""
        recording = self.model_copy(deep=True)
        for request in recording.requests:
            request.response = request.response and request.response.keeping(reads.get(request.url, False))
        return recording

    def lacking(self, reads: Mapping[str, Reads]) -> Iterator[tuple[RecordedRequest, Path]]:
        """Each field that a replay read though the recording had dropped it, with its request."""
        for request in self.requests:
            dropped = request.response.dropped if request.response else ()
            read = reads.get(request.url, False)
            yield from ((request, path) for path in sorted(dropped) if was_read(path, read))

    @property
    def is_empty(self) -> bool:
        return not any(call.requests or call.llm for call in self.calls)

    def tape(self) -> Tape:
        answers = [(exchange.key, exchange.variant, to_answer(exchange)) for exchange in self.exchanges] + [
            (llm_key(each.prompt, each.shape), "", Answer({"value": each.answer}))
            for call in self.calls
            for each in call.llm
        ]
        return Tape(
            Slot(seq, key, "answered", answer, variant=variant)
            for seq, (key, variant, answer) in enumerate(answers)
        )

    def text(self) -> str:
        document, shapes = self.model_dump(exclude_defaults=True), Shapes()
        for request, written in zip(self.requests, _requests_in(document), strict=True):
            if (body := request.response) and body.dropped:
                data = {} if () in body.dropped else {"data": kept(body.data, body.dropped)}
                written["response"] = data | {"shape": shapes.of(body.data)}
        text = json.dumps(document, indent=2, ensure_ascii=False, default=str)
        if not shapes.objects:
            return f"{text}\n"
        lines = ",\n".join(f"    {_one_line({name: shape})[1:-1]}" for name, shape in shapes.objects.items())
        return text.removesuffix("\n}") + f',\n  "shapes": {{\n{lines}\n  }}\n}}\n'


def _one_line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _requests_in(document: dict[str, Any]) -> list[dict[str, Any]]:
    return [request for call in document.get("calls", ()) for request in call.get("requests", ())]


class _FileShapes(BaseModel):
    shapes: dict[str, dict[str, Any]] = {}


def _unfolded(document: Any) -> Recording:
    """The recording in a file's JSON, with fillers for the fields that the file leaves out."""
    recording = Recording.model_validate(document)
    shapes = Shapes(_FileShapes.model_validate(document).shapes)
    for request, written in zip(recording.requests, _requests_in(document), strict=True):
        if request.response and "shape" in written["response"]:
            data, shape, dropped = request.response.data, written["response"]["shape"], set[Path]()
            whole = shapes.filled(shape) if data is None else shapes.unfolded(data, shape, dropped)
            request.response = RecordedBody(data=whole, dropped=frozenset([()] if data is None else dropped))
    return recording


def recording_path(test: str) -> str:
    """The path of a test's recording.

    Its digest keeps apart names that differ only in case or punctuation.
    """
    words = "-".join(re.findall(r"[a-z0-9]+", test.lower()))[:60].rstrip("-") or "test"
    return f"{FOLDER}/{words}-{digest_of(test.encode())[:6]}.json"


def parse_recording(path: str, text: str | bytes) -> Recording:
    try:
        recording = _unfolded(json.loads(text))
        recording.tape()
    except (ValueError, RecursionError, Invalid) as error:
        cause = first_fault(error) if isinstance(error, ValidationError) else str(error)
        raise Invalid("bad_recording", f"{path} is not a recording: {cause[:200]}", RECORD_AGAIN) from None
    return recording


def sound_recordings(files: Files) -> dict[str, Recording]:
    """The recordings that parse, by path. A broken one fails its own test, and no other."""
    recordings = {}
    for entry in files.entries(FOLDER):
        with suppress(TinsmithError):
            recordings[entry.path] = parse_recording(entry.path, files.text(entry.path))
    return recordings
