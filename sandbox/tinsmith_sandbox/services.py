"""Answers a process's requests from the host, and holds what they leave open."""

from collections.abc import AsyncGenerator, Sized
from http import HTTPStatus
from typing import Any

from tinsmith_sandbox.compiler import compile_file, compile_module, compile_snippet
from tinsmith_sandbox.host import FileInfo, Host, HostError, Reader, Request, Writer
from tinsmith_sandbox.jobs import Limits, RemoteTools
from tinsmith_sandbox.protocol import BadFrame, Frame

MAX_OPEN_FILES = 256
MAX_MODULES = 1000
STATUS_TEXTS = {status.value: status.phrase for status in HTTPStatus}

ValueAndBody = tuple[Any, bytes]


def refusal(error: HostError) -> dict[str, str | None]:
    return {"code": error.code, "message": error.message, "hint": error.hint, "about": error.about}


class Services:
    """Serves one job. An open file or a response's body is known by the id of the request that opened it."""

    def __init__(self, host: Host, sources: dict[str, str], limits: Limits) -> None:
        self._host = host
        self._sources = sources
        self._limits = limits
        self._remote_module: str | None = None
        self._readers: dict[int, Reader] = {}
        self._writers: dict[int, Writer] = {}
        self._bodies: dict[int, AsyncGenerator[bytes, None]] = {}
        self._opened: set[int] = set()
        self._in_use: set[int] = set()

    async def changed_modules(self, entry: str | None, remote: RemoteTools | None) -> list[Any]:
        """`[path, module, refusal]` for the entry, if it is new, and for each held module that changed."""
        self._remote_module = remote.module if remote else None
        changes: list[Any] = []
        for path in dict.fromkeys([*self._sources, entry]):
            if path is None or path == self._remote_module:
                continue
            try:
                source = await self._host.module(path)
                if source != self._sources.get(path):
                    changes.append([path, self._hold(path, source)])
            except HostError as error:
                self._sources.pop(path, None)
                changes.append([path, None, refusal(error)])
        return changes

    async def serve(self, frame: Frame) -> ValueAndBody:
        host, arguments = self._host, frame.arguments
        value: Any = None
        match frame.operation:
            case "fetch":
                return await self._fetch(frame)
            case "api":
                return await host.api(arguments[0], frame.body)
            case "read":
                return None, await self._read(*arguments)
            case "pin":
                value = await self._open_reader(frame)
            case "compile":
                value = (compile_snippet if arguments[1] else compile_module)(arguments[0])
            case "release" if arguments[0] in self._readers:
                self._readers.pop(arguments[0]).close()
            case "pull" | "release" | "write" | "sync" | "close" | "abort":
                return await self._use_handle(frame)
            case "open":
                await self._open_writer(frame)
            case "package":
                value = await host.package(*arguments)
            case "module":
                value = await self._module(*arguments)
            case "stat":
                value = _file_row(await host.stat(*arguments))
            case "entries":
                value = [_file_row(entry) for entry in await host.entries(*arguments)]
            case "mkdir":
                await host.mkdir(arguments[0], exclusive=arguments[1])
            case "remove":
                await host.remove(arguments[0], recursive=arguments[1])
            case "rename":
                await host.rename(*arguments)
            case "llm":
                value = await host.llm(*arguments)
            case "generated":
                value = await host.generated(*arguments)
            case "confirm":
                value = await host.confirm(*arguments)
            case "test":
                value = await host.test(*arguments)
            case "tool":
                value = await host.tool(*arguments)
            case "check":
                await host.check(*arguments)
        return value, b""

    async def close_writers(self) -> None:
        for handle in list(self._writers):
            await self._writers[handle].close()
            del self._writers[handle]

    async def discard(self) -> None:
        while self._readers:
            self._readers.popitem()[1].close()
        while self._bodies:
            await self._bodies.popitem()[1].aclose()

    async def _module(self, path: str) -> Any:
        if path == self._remote_module:
            raise BadFrame("asked for the source of remote tools")
        return self._hold(path, await self._host.module(path))

    def _hold(self, path: str, source: str) -> Any:
        if len(self._sources) >= MAX_MODULES and path not in self._sources:
            hint = "Read data with Deno.readTextFile instead of importing it."
            raise HostError("too_large", f"Code may import at most {MAX_MODULES} files.", hint)
        module = compile_file(path, source)
        self._sources[path] = source
        return module

    async def _fetch(self, frame: Frame) -> ValueAndBody:
        if len(frame.body) > self._limits.request_bytes:
            raise BadFrame("a request past its limit")
        self._claim(frame.id)
        method, url, headers, redirect = frame.arguments
        request = Request(method, url, [(name, value) for name, value in headers], frame.body, redirect)
        response = await self._host.fetch(request)
        if response.rest:
            self._bodies[frame.id] = response.rest
        head = {
            "status": response.status,
            "statusText": STATUS_TEXTS.get(response.status, ""),
            "url": response.url,
            "headers": response.headers,
            "redirected": response.redirected,
            "time": response.time * 1000,
            "more": response.rest is not None,
        }
        return head, response.body

    async def _open_reader(self, frame: Frame) -> list[Any]:
        _require_room(self._readers, "reading")
        self._claim(frame.id)
        reader = self._readers[frame.id] = await self._host.open_reader(*frame.arguments)
        return _file_row(reader.info)

    async def _read(self, path: str, offset: int, size: int, handle: int | None) -> bytes:
        if handle is None:
            return await self._host.read(path, offset, size)
        if handle not in self._readers:
            raise _closed()
        return await self._readers[handle].read(offset, size)

    async def _open_writer(self, frame: Frame) -> None:
        _require_room(self._writers, "writing")
        self._claim(frame.id)
        path, append, exclusive = frame.arguments
        self._writers[frame.id] = await self._host.open_writer(path, append=append, exclusive=exclusive)

    def _claim(self, handle: int) -> None:
        """Refuse a handle that was used before. It would replace, and so leak, what it first opened."""
        if handle in self._opened:
            raise BadFrame("an id used twice")
        self._opened.add(handle)

    async def _use_handle(self, frame: Frame) -> ValueAndBody:
        [handle] = frame.arguments
        if handle in self._in_use:
            if frame.operation == "release":  # its pull was cancelled, and is still closing the body
                return False, b""
            raise BadFrame("two requests at once on one handle")
        self._in_use.add(handle)
        try:
            if frame.operation in ("pull", "release"):
                return await self._use_body(handle, frame.operation)
            await self._use_writer(handle, frame)
            return None, b""
        finally:
            self._in_use.remove(handle)

    async def _use_body(self, handle: int, operation: str) -> ValueAndBody:
        """Pull the next chunk of a response's body, or release the body.

        The value is whether a chunk came.
        """
        if body := self._bodies.get(handle):
            if operation == "pull" and (chunk := await anext(body, None)) is not None:
                return True, chunk
            await self._bodies.pop(handle).aclose()
        return False, b""

    async def _use_writer(self, handle: int, frame: Frame) -> None:
        writer = self._writers.get(handle)
        if writer is None:
            raise _closed()
        try:
            if frame.operation == "write":
                await writer.write(frame.body)
                return
            if frame.operation == "sync":
                await writer.sync()
                return
            if frame.operation == "close":
                await writer.close()
            else:
                writer.abort()
        except HostError:
            self._writers.pop(handle).abort()  # a file with a piece missing must never show
            raise
        del self._writers[handle]


def _require_room(open_files: Sized, purpose: str) -> None:
    if len(open_files) >= MAX_OPEN_FILES:
        message = f"At most {MAX_OPEN_FILES} files may be open for {purpose}."
        raise HostError("too_many_files", message, "Close each file when you are done with it.")


def _closed() -> HostError:
    return HostError("bad_resource", "The file is closed.", "Open it again.")


def _file_row(info: FileInfo) -> list[Any]:
    return [info.name, info.is_dir, info.size, info.modified * 1000]
