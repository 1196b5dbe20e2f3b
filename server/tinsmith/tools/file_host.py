"""What the host does with files for sandboxed code."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import astuple
from typing import Any

from tinsmith.errors import Forbidden, NotFound, TinsmithError
from tinsmith.files.base import ABSENT, Entry, Reader, changed_while_read, not_a_directory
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


class FileHost:
    """Answers one call's requests to read and change files. Each answer goes on the call's tape."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._tape = context.call.tape
        self._revisions: dict[str, str] = {}
        """The revision of each file that the code has read. Its changes are made from these."""
        self._reading: dict[str, _ReadFile] = {}
        self._writing: list[_WrittenFile] = []

    @catchable
    async def stat(self, path: str) -> FileInfo:
        async def look(path: str) -> Answer:
            return Answer({"info": _info((await view(self._context, path)).require(path))})

        return FileInfo(*(await _taped(self._context, "stat", path, look)).data["info"])

    @catchable
    async def entries(self, path: str) -> list[FileInfo]:
        async def look(path: str) -> Answer:
            files = await view(self._context, path)
            if not files.require(path).is_dir:
                raise not_a_directory(path)
            return Answer({"entries": [_info(entry) for entry in files.entries(path)]})

        return [FileInfo(*info) for info in (await _taped(self._context, "list", path, look)).data["entries"]]

    @catchable
    async def read(self, path: str, offset: int, size: int) -> bytes:
        path = clean(path)
        if offset == 0 or path not in self._reading:
            self._reading[path] = _ReadFile(self._context, path, self._revisions)
        file = self._reading[path]
        data: bytes = await file.read(offset, size)
        if len(data) < size:
            file.close()
        return data

    @catchable
    async def open_reader(self, path: str) -> "_ReadFile":
        file = _ReadFile(self._context, clean(path), self._revisions)
        await file.open()
        return file

    @catchable
    async def open_writer(self, path: str, *, append: bool, exclusive: bool) -> "_WrittenFile":
        context, path = self._context, clean(path)
        if exclusive:
            await once(context, f"create {path}", lambda receipt: changes.create(context, path, receipt))
            self._revisions.pop(path, None)
        else:
            await _taped(context, "open", path, lambda path: changes.require_file_writable(context, path))
        file = _WrittenFile(context, path, self._revisions, append=append, published=exclusive)
        self._writing = [*(each for each in self._writing if not each.closed), file]
        return file

    @catchable
    async def mkdir(self, path: str, *, exclusive: bool) -> None:
        context, path = self._context, clean(path)
        await once(
            context,
            f"mkdir {path}",
            lambda receipt: changes.make_directory(context, path, receipt, exclusive=exclusive),
        )

    @catchable
    async def remove(self, path: str, *, recursive: bool) -> None:
        context, path = self._context, clean(path)
        still_open = await self._synced_within(path)
        base = self._revisions.get(path)
        await once(
            context,
            f"remove {path}",
            lambda receipt: changes.remove(context, path, receipt, base=base, recursive=recursive),
        )
        self._forget(path)
        for file in still_open:
            file.abort()

    @catchable
    async def rename(self, source: str, target: str) -> None:
        context, source, target = self._context, clean(source), clean(target)
        still_open = await self._synced_within(source)
        base = self._revisions.get(target)
        await once(
            context,
            f"rename {source}",
            lambda receipt: changes.rename(context, source, target, receipt, base),
        )
        self._forget(source)
        self._forget(target)
        for file in still_open:
            file.path = target + file.path.removeprefix(source)

    async def keep_open_files(self) -> None:
        """Save what code that has failed had written to the files that it left open."""
        for file in self._writing:
            with suppress(Halted):
                await file.keep()

    def release_files(self) -> None:
        for file in self._writing:
            file.abort()
        self._reading.clear()

    async def _synced_within(self, path: str) -> list["_WrittenFile"]:
        """Save the open files at or below a path, and give them.

        The caller moves or drops them with the path, so that closing one does not create it again.
        """
        files = [file for file in self._writing if not file.closed and f"{file.path}/".startswith(f"{path}/")]
        for file in files:
            await file.sync()
        return files

    def _forget(self, path: str) -> None:
        """Forget the revisions that were read at or below a path, which the code has removed or replaced."""
        if self._revisions.pop(path, None) is None:
            for inner in [inner for inner in self._revisions if inner.startswith(f"{path}/")]:
                del self._revisions[inner]


class _ReadFile:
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
            answer = await _taped(self._context, verb, self._path, look)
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


class _WrittenFile:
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


async def _taped(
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
    return {"revision": reader.revision, "info": _info(reader.entry)}


def _info(entry: Entry) -> tuple[Any, ...]:
    return astuple(FileInfo(entry.name, entry.is_dir, entry.size, entry.modified))
