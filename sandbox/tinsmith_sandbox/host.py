"""What code in the sandbox may ask for. The process has no permissions, so the host does it all."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol


class HostError(Exception):
    """A refusal that the code sees as a thrown Error with `code` and `hint`, and may catch.

    Any other exception from a host ends the call: the process is killed and `Pool.run` raises it.
    """

    def __init__(self, code: str, message: str, hint: str | None = None, about: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.about = about


@dataclass(slots=True)
class Request:
    method: str
    url: str
    headers: list[tuple[str, str]]
    body: bytes = b""
    redirect: str = "follow"


@dataclass(slots=True)
class Response:
    status: int
    url: str
    headers: list[tuple[str, str]]
    body: bytes = b""
    rest: AsyncGenerator[bytes, None] | None = None
    """What follows `body`, when it is long. It is pulled as the code reads, and closed by the sandbox."""
    redirected: bool = False
    time: float = 0.0
    """When the answer came, in seconds since the epoch. The code's clock moves forward to it."""


@dataclass(frozen=True, slots=True)
class FileInfo:
    name: str
    is_dir: bool
    size: int = 0
    modified: float = 0.0


class Reader(Protocol):
    """One version of a file, whatever happens to the file afterwards."""

    @property
    def info(self) -> FileInfo: ...
    async def read(self, offset: int, size: int) -> bytes: ...
    def close(self) -> None: ...


class Writer(Protocol):
    """A file being written. Nothing shows until `sync` or `close`.

    One that is still open is closed when its job succeeds. When the job fails, it is left to the host.
    """

    async def write(self, data: bytes) -> None: ...
    async def sync(self) -> None: ...
    async def close(self) -> None: ...
    def abort(self) -> None: ...


class Host(Protocol):
    """One call's view of the world. Paths are as the code spelled them, less any `/workspace/` prefix."""

    @property
    def env(self) -> Mapping[str, str]: ...
    @property
    def clock(self) -> float:
        """What `Date` says as the call begins, in seconds since the epoch."""

    @property
    def seed(self) -> str:
        """32 hex digits that decide `Math.random`, `crypto.randomUUID` and multipart boundaries."""

    async def module(self, path: str) -> str:
        """Source text. Asked on every call for each module that the process holds, so edits count."""

    async def package(self, specifier: str) -> str:
        """The path of the bundle, under `@packages/`, that an `npm:` or `jsr:` import means."""

    async def fetch(self, request: Request) -> Response: ...
    async def api(self, question: dict[str, Any], content: bytes) -> tuple[Any, bytes]:
        """Builds the requests that `api` sends with `fetch`. runner/api.js has the questions."""

    async def stat(self, path: str) -> FileInfo: ...
    async def entries(self, path: str) -> list[FileInfo]: ...
    async def read(self, path: str, offset: int, size: int) -> bytes:
        """Part of a file.

        A read from the start finds the newest version, and later offsets go on with that.
        """

    async def open_reader(self, path: str) -> Reader: ...
    async def open_writer(self, path: str, *, append: bool, exclusive: bool) -> Writer:
        """Begin writing a file. With `exclusive`, it is made at once, and must not exist."""

    async def mkdir(self, path: str, *, exclusive: bool) -> None: ...
    async def remove(self, path: str, *, recursive: bool) -> None: ...
    async def rename(self, source: str, target: str) -> None: ...

    async def generated(self, kind: str, fresh: list[Any]) -> Any:
        """The key that the code generated here when it first ran. The first time, that is `fresh`."""

    async def llm(self, prompt: str, schema: dict[str, Any] | None) -> Any: ...
    async def confirm(self, reason: str) -> Any: ...
    async def test(self, options: dict[str, Any]) -> Any: ...
    async def tool(self, name: str, arguments: list[Any]) -> Any: ...
    async def check(self, name: str, parameters: dict[str, Any], arguments: list[Any]) -> None:
        """Refuses arguments that do not fit the `parameters` of a tool that a snippet calls as a global."""
