"""What the sandbox can be asked to run, and what comes back."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class RemoteTools:
    """Stands in for `module`: each name is a function that calls `Host.tool`, so it runs elsewhere."""

    module: str
    asynchronous: tuple[str, ...] = ()
    blocking: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Snippet:
    """A job that runs a piece of code.

    Its value is that of `return`, of the last expression, or of calling that if it is a function.
    """

    code: str
    globals_from: str | None = None
    """A module whose exports become globals. If it is broken the snippet still runs; see `load_error`."""
    remote: RemoteTools | None = None
    watched: bool = False
    """Whether `Outcome.calls` lists its first calls of each function that it exports."""


@dataclass(frozen=True, slots=True)
class StripTypes:
    """A job whose value is a TypeScript snippet as JavaScript. Nothing is run."""

    code: str
    module: None = None


@dataclass(frozen=True, slots=True)
class Invoke:
    """A job that calls one export of a module."""

    module: str
    export: str
    arguments: list[Any]
    relayed: bool = False
    """For a test. Its value, even if it throws, is then an `Ending` as runner/relay.js has it."""


@dataclass(frozen=True, slots=True)
class Describe:
    """A job that lists a module's exports.

    Its value is `[{name, kind, description, parameters}]`; `kind` is "async", "function" or "value".
    """

    module: str


@dataclass(frozen=True, slots=True)
class Tests:
    """Runs the `Deno.test` at `index`. With no index, its value is the list `[{name, ignored}]`.

    The `remote` module loads here too, for its other exports. `Host.tool` answers with the value of a
    `relayed` Invoke. Once the test replaces `fetch` its tools run here, and its value names those that did.
    """

    module: str
    index: int | None = None
    remote: RemoteTools | None = None


Job = Snippet | StripTypes | Invoke | Describe | Tests


@dataclass(frozen=True, slots=True)
class Limits:
    seconds: float = 60
    """Time spent in the host's `llm`, `test`, `confirm` and `package` is not counted."""
    memory_mb: int = 256
    value_bytes: int = 16_000
    log_bytes: int = 8_000
    request_bytes: int = 100_000_000


@dataclass(frozen=True, slots=True)
class ScriptError:
    code: str
    """A `HostError`'s code, or exception, assertion, syntax_error, timeout, out_of_memory, sandbox_died."""
    message: str
    hint: str | None = None
    file: str | None = None
    line: int | None = None
    column: int | None = None
    stack: str | None = None
    crash: str | None = None
    """The name of an `exception` that JavaScript raised, such as TypeError. None if the code threw it."""
    about: str | None = None
    """The file that was refused, or the name that is not defined."""


@dataclass(slots=True)
class WatchedCall:
    """A snippet's call of a function that it exports."""

    name: str
    arguments: list[Any]
    seed: str
    """With it, another job draws the random numbers that this call drew."""
    elapsed: float
    """The milliseconds on the snippet's clock when it began."""
    requests_before: dict[str, int]
    """How many requests of each kind the snippet had made by then."""
    returned: bool = False
    value: Any = None
    value_cut: bool = False


@dataclass(slots=True)
class Outcome:
    value: Any = None
    error: ScriptError | None = None
    logs: list[str] = field(default_factory=list)
    value_cut: bool = False
    logs_cut: bool = False
    load_error: ScriptError | None = None
    """Why `Snippet.globals_from` could not be loaded."""
    replaced_fetch: bool = False
    calls: list[WatchedCall] = field(default_factory=list)
    reads: dict[str, Any] = field(default_factory=dict)
    """In a test, what was read of the responses, by URL: a tree of field names, or True for the whole."""
