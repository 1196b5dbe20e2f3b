"""The files that sandboxed code has open, and the taping of what it learns about a file."""

from collections.abc import Awaitable, Callable
from dataclasses import astuple
from typing import Any

from tinsmith.errors import Forbidden, NotFound, TinsmithError
from tinsmith.files.base import ABSENT, Entry, Reader, changed_while_read
from tinsmith.files.encoding import note_on_piece
from tinsmith.files.journal import Outcome, Receipt
from tinsmith.files.paths import clean
from tinsmith.runs.call import Halted
from tinsmith.runs.tape import Answer
from tinsmith.tools import changes
from tinsmith.tools.applying import once
from tinsmith.tools.catchable import catchable
from tinsmith.tools.context import Context
from tinsmith.tools.view import view
from tinsmith_sandbox import FileInfo

# What lies further into a file is read again when a call resumes, provided that the file is unchanged.
TAPED_FILE_BYTES = 4 << 20


class OpenForReading:
    """A file that code has open for reading. It keeps to the revision that its first read found."""

    def __init__(self, context: Context, path: str, revisions: dict[str, str]) -> None:
        self._context = context
        self._path = path
        self._revisions = revisions
        self._revision: str | None = None
        self._reader: Reader | None = None
        self.info = FileInfo(path, False)

    async def open(self) -> None:
        async def look(_path: str) -> Answer:
            return Answer(_facts(await self._open()))

        await self._ask("pin", look)

    @catchable
    async def read(self, offset: int, size: int) -> bytes:
        async def look(_path: str) -> Answer:
            reader = await self._open()
            data = _read_unless_secret(self._context, reader, offset, size)
            if self._context.call.tape.has_room(data):
                return Answer(_facts(reader), data)
            return Answer({**_facts(reader), "read_again": True})

        if self._revision and offset >= self.info.size:
            return b""
        untaped = self._revision and offset >= TAPED_FILE_BYTES
        answer = None if untaped else await self._ask(f"read {offset} {size}", look)
        if answer and "read_again" not in answer.data:
            data = answer.body
        else:
            data = _read_unless_secret(self._context, await self._open(), offset, size)
        if note := note_on_piece(self._path, data, first=offset == 0, last=len(data) < size):
            self._context.call.note("not_utf8", note)
        return data

    def close(self) -> None:
        self._reader = None

    async def _ask(self, verb: str, look: Callable[[str], Awaitable[Answer]]) -> Answer:
        try:
            answer = await taped(self._context, verb, self._path, look)
        except TinsmithError as error:
            if error.code == "not_found":
                self._revisions[self._path] = ABSENT
            raise
        if self._revision is None and "revision" in answer.data:  # tapes of the first version have none
            self._revision = self._revisions[self._path] = answer.data["revision"]
            self.info = FileInfo(*answer.data["info"])
        return answer

    async def _open(self) -> Reader:
        if self._reader is None:
            files = await view(self._context, self._path)
            try:
                reader = files.open(self._path)
            except NotFound:
                if self._revision is None:
                    raise
                reader = None
            if reader is None or self._revision not in (None, reader.revision):
                # Code that caught this would go another way than it did before it resumed.
                raise Halted(changed_while_read(self._path))
            self._reader = reader
        return self._reader


class OpenForWriting:
    """A file that code has open. Once it is `published`, whatever else is written is added to it."""

    def __init__(
        self, context: Context, path: str, revisions: dict[str, str], *, append: bool, published: bool
    ) -> None:
        self._context = context
        self.path = path
        self._revisions = revisions
        self._append = append
        self._published = published
        self._change: changes.FileWrite | None = None
        self.closed = False

    @catchable
    async def write(self, data: bytes) -> None:
        if not self.closed:  # as it is once the code has removed it
            self._staged().write(data)

    @catchable
    async def sync(self) -> None:
        if self._change or not self._published:
            await self._publish(lambda receipt: self._staged().close(receipt, self._revisions.get(self.path)))

    async def close(self) -> None:
        await self.sync()
        self.closed = True

    async def keep(self) -> None:
        """Save what failed code had written.

        It replaces no file, since the new content may be only a part.
        """

        async def save(receipt: Receipt) -> Outcome:
            change = self._staged()
            if change.append or not self._context.workspace.files.stat(self.path):
                return await change.close(receipt, self._revisions.get(self.path))
            return {"note": f"It is unchanged. {await change.set_aside(receipt.id)}"}

        if self._change:
            try:
                note = (await self._publish(save)).get("note", "What had been written to it was saved.")
            except TinsmithError as error:
                note = error.message
            self._context.call.note("file_left_open", f"{self.path!r} was open when the code failed. {note}")

    def abort(self) -> None:
        self.closed = True
        self._unstage()

    async def _publish(self, save: Callable[[Receipt], Awaitable[Outcome]]) -> Outcome:
        try:
            outcome = await once(self._context, f"write {self.path}", save)
        finally:
            self._unstage()
        self._published = True
        if revision := outcome.get("revision"):
            self._revisions[self.path] = revision
        return outcome

    def _staged(self) -> changes.FileWrite:
        if self._change is None:
            self._change = changes.FileWrite(self._context, self.path, append=self._append or self._published)
        return self._change

    def _unstage(self) -> None:
        if self._change:
            self._change.abort()
            self._change = None


async def taped(
    context: Context, verb: str, typed: str, look: Callable[[str], Awaitable[Answer | None]]
) -> Answer:
    """The tape's answer about a path, or else `look`'s.

    Failures are taped too: code acts on missing files.
    """
    path = clean(typed)
    key, tape = f"{verb} {path}", context.call.tape
    answer = tape.recall(key)
    if answer is None:
        try:
            answer = await look(path) or Answer()
        except TinsmithError as error:
            answer = Answer.failed(error)
        tape.remember(key, answer)
    return answer.unwrap()


def _read_unless_secret(context: Context, reader: Reader, offset: int, size: int) -> bytes:
    """Read part of a file, and raise if that part holds a secret's value.

    It is not scrubbed: code that saved the file again would lose the value, and offsets would move.
    """
    scrubber = context.home.gate.file_scrubber(context.scope())
    # With a margin, so that a value cannot be read a piece at a time.
    before = min(offset, scrubber.longest - 1)
    data = reader.read(offset - before, before + size + scrubber.longest - 1)
    if name := scrubber.first_in(data):
        hint = f'Use Deno.env.get("{name}") in requests, and ask the user to take the value out of the file.'
        message = f"{reader.entry.path!r} holds the value of {name}, so code cannot read it."
        raise Forbidden("secret_in_file", message, hint)
    return data[before : before + size]


def _facts(reader: Reader) -> dict[str, Any]:
    return {"revision": reader.revision, "info": info_of(reader.entry)}


def info_of(entry: Entry) -> tuple[Any, ...]:
    return astuple(FileInfo(entry.name, entry.is_dir, entry.size, entry.modified))
