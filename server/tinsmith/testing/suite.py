"""What the tests of one run share: the code as it was when they began, and a pair of processes."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from tinsmith.files.base import no_such_file
from tinsmith.files.layer import Layer
from tinsmith.library.catalog import FOLDER, LibraryTool
from tinsmith.packages import pins
from tinsmith.runs.shapes import WriteMode
from tinsmith.tools.access import TOOLS_FILE, Access
from tinsmith.tools.context import PROGRAM_OUTPUT_BYTES, Context
from tinsmith.tools.host import load_module
from tinsmith.tools.sandbox import end_processes_under
from tinsmith.workspace.release import Tool
from tinsmith.workspace.settings import SETTINGS_FILE, Settings

TEST, TOOLS = "test", "tools under test"
# The layer is thrown away, and a reviewer who replays the tests has no settings that could widen this.
_ANY_FILE = Settings(writable=("**",))


class Scratch(Layer):
    """The files as a release has them, with room for whatever a test writes."""

    def _removed(self) -> set[str]:
        return super()._removed() | {"data", SETTINGS_FILE}

    @property
    def touched(self) -> bool:
        return self.place.exists()


@dataclass(frozen=True)
class Suite:
    context: Context
    tools: dict[str, Tool]
    sources: dict[str, str] = field(default_factory=dict)
    copy: LibraryTool | None = None
    """A library entry that runs in the place of the tool that it was cut from."""

    def entry_of(self, tool: str) -> str:
        """The module that exports the tool."""
        return f"{FOLDER}/{tool}.js" if self.copy and self.copy.tool.name == tool else TOOLS_FILE

    async def module(self, path: str, tool: str) -> str:
        """A module's source, as it was when the tests began, so that a test cannot rewrite the tools.

        A library copy gets only its own code and the packages.
        """
        if self.copy and self.copy.tool.name == tool and not path.startswith(f"{pins.FOLDER}/"):
            if (content := self.copy.files(self.entry_of(tool)).get(path)) is None:
                raise no_such_file(path)
            return content.decode()
        if path not in self.sources:
            self.sources[path] = await load_module(self.context, path)
        return self.sources[path]

    @property
    def code(self) -> str:
        return "\n".join(self.sources.values())

    @contextmanager
    def in_new_processes(self, writes: WriteMode = "refuse") -> Iterator["Suite"]:
        """The suite in fresh processes, so that no cache or cookie of earlier calls affects a test."""
        context = replace(
            self.context,
            session=f"test:{secrets.token_hex(8)}",
            access=Access(_ANY_FILE),
            output_bytes=PROGRAM_OUTPUT_BYTES,
            writes=writes,
            offline=None,
            seen=None,
        )
        try:
            yield replace(self, context=context)
        finally:
            end_processes_under(context.home, context.session)  # the name of the tests' scratch layer

    def scratch(self, name: str) -> Scratch:
        workspace = self.context.workspace
        layer = self.context.home.workspaces.layer(workspace.id, name, workspace.files)
        return Scratch(layer.base, layer.place)
