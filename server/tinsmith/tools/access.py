"""Which files an agent, or the code that it wrote, may read and write."""

from dataclasses import dataclass

from tinsmith.errors import Conflict, Forbidden, TooLarge
from tinsmith.files.paths import matches, resembles
from tinsmith.workspace.release import TOOLS_FILE as TOOLS_FILE
from tinsmith.workspace.settings import SETTINGS_FILE, Settings

PROMPT_FILE = "SystemPrompt.md"
TESTS_FILE = "tools.test.js"
CODE_SUFFIXES = (".js", ".mjs", ".cjs", ".ts", ".mts")
_TEXT_TYPES = (
    "js,mjs,ts,json,jsonl,ndjson,md,txt,csv,tsv,yaml,yml,xml,html,css,svg,sql,graphql,log,diff,patch"
)
DEFAULT_WRITABLE = (f"*.{{{_TEXT_TYPES}}}", "data/**")
_OPERATORS = (SETTINGS_FILE, "specs", "recordings", "evals")


@dataclass(frozen=True, slots=True)
class Access:
    """What one call may do with the workspace's files. Each `require_` method raises if it may not."""

    settings: Settings
    frozen: bool = False
    only: tuple[str, ...] | None = None
    """Globs of the only files that may be written. An empty tuple makes every file read-only."""
    judge: bool = False
    """Set for a check or a test, which may read what the agent under test may not."""

    def can_read(self, path: str) -> bool:
        names = path.split("/")
        if _is_hidden(names):
            return False
        if self.judge:
            return True
        if resembles(names[0], "evals") or is_loop_file(names, "check.js"):
            return False
        return not (self.frozen and (resembles(names[0], "recordings") or path.lower().endswith(".test.js")))

    def require_readable(self, path: str) -> None:
        if not self.can_read(path):
            raise Forbidden("protected", f"{path!r} belongs to the operator, and cannot be read.", about=path)

    def require_changeable(self, path: str) -> None:
        """Raise unless this call may change the file or folder, whatever its type."""
        names = path.split("/")
        if self.only == ():
            raise Conflict("read_only", "Files are read-only here.", "Return the data instead of saving it.")
        if self.frozen and (path.lower().endswith(CODE_SUFFIXES) or resembles(names[0], PROMPT_FILE)):
            raise Conflict("frozen", f"This workspace is frozen, so {path!r} cannot be written.")
        if path.startswith("@"):
            raise Conflict("read_only", "Files under @api/, @library/ and @packages/ are read-only.")
        if (
            not path
            or not self.can_read(path)
            or any(resembles(names[0], name) for name in _OPERATORS)
            or (resembles(names[0], PROMPT_FILE) and path != PROMPT_FILE)
            or is_loop_file(names, "check.js")
            or is_loop_file(names, "log.md")
        ):
            raise operators_file(path)

    def require_writable(self, path: str) -> None:
        self.require_changeable(path)
        for globs in (
            self.only,
            DEFAULT_WRITABLE if self.settings.writable is None else self.settings.writable,
        ):
            if globs is not None and not any(matches(path, glob) for glob in globs):
                hint = f"What can be written: {', '.join(globs) or 'nothing'}."
                raise Forbidden("not_writable", f"{path!r} is not a file that may be written.", hint)

    def require_state_fits(self, path: str, size: int) -> None:
        names = path.split("/")
        if is_loop_file(names, "state.md") and size > (cap := self.settings.loop(names[1]).state_bytes):
            raise TooLarge(
                "state_too_large", f"A loop's state is at most {cap:,} bytes.", "Drop what is stale."
            )


def operators_file(path: str) -> Forbidden:
    return Forbidden(
        "protected",
        f"{path or '.'!r} belongs to the operator: settings, specs, recordings and checks cannot be changed.",
        "Use another name, or ask the user to make the change.",
        about=path,
    )


def _is_hidden(names: list[str]) -> bool:
    return names[0] != "data" and any(name.startswith(".") for name in names)


def is_loop_file(names: list[str], name: str) -> bool:
    return len(names) > 2 and resembles(names[0], "loops") and resembles(names[2], name)
