"""What the host does with files for sandboxed code."""

from contextlib import suppress

from tinsmith.files.base import not_a_directory
from tinsmith.files.paths import clean
from tinsmith.runs.call import Halted
from tinsmith.runs.tape import Answer
from tinsmith.tools import changes
from tinsmith.tools.applying import once
from tinsmith.tools.catchable import catchable
from tinsmith.tools.context import Context
from tinsmith.tools.open_files import OpenForReading, OpenForWriting, info_of, taped
from tinsmith.tools.view import view
from tinsmith_sandbox import FileInfo


class FileHost:
    """Answers one call's requests to read and change files. Each answer goes on the call's tape."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._tape = context.call.tape
        self._revisions: dict[str, str] = {}
        """The revision of each file that the code has read. Its changes are made from these."""
        self._reading: dict[str, OpenForReading] = {}
        self._writing: list[OpenForWriting] = []

    @catchable
    async def stat(self, path: str) -> FileInfo:
        async def look(path: str) -> Answer:
            return Answer({"info": info_of((await view(self._context, path)).require(path))})

        return FileInfo(*(await taped(self._context, "stat", path, look)).data["info"])

    @catchable
    async def entries(self, path: str) -> list[FileInfo]:
        async def look(path: str) -> Answer:
            files = await view(self._context, path)
            if not files.require(path).is_dir:
                raise not_a_directory(path)
            return Answer({"entries": [info_of(entry) for entry in files.entries(path)]})

        return [FileInfo(*info) for info in (await taped(self._context, "list", path, look)).data["entries"]]

    @catchable
    async def read(self, path: str, offset: int, size: int) -> bytes:
        path = clean(path)
        if offset == 0 or path not in self._reading:
            self._reading[path] = OpenForReading(self._context, path, self._revisions)
        file = self._reading[path]
        data: bytes = await file.read(offset, size)
        if len(data) < size:
            file.close()
        return data

    @catchable
    async def open_reader(self, path: str) -> OpenForReading:
        file = OpenForReading(self._context, clean(path), self._revisions)
        await file.open()
        return file

    @catchable
    async def open_writer(self, path: str, *, append: bool, exclusive: bool) -> OpenForWriting:
        context, path = self._context, clean(path)
        if exclusive:
            await once(context, f"create {path}", lambda receipt: changes.create(context, path, receipt))
            self._revisions.pop(path, None)
        else:
            await taped(context, "open", path, lambda path: changes.require_file_writable(context, path))
        file = OpenForWriting(context, path, self._revisions, append=append, published=exclusive)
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

    async def _synced_within(self, path: str) -> list[OpenForWriting]:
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
