"""The example workspaces that come with Tinsmith."""

from dataclasses import dataclass
from pathlib import Path

from tinsmith.errors import NotFound
from tinsmith.files.folder import Folder

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the checkout's workspaces/ inside the package.
_ROOT = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parents[1] / "workspaces"


@dataclass(frozen=True)
class ExampleWorkspace:
    name: str
    title: str
    summary: str


def list_examples() -> list[ExampleWorkspace]:
    """The examples, each with the title and the first paragraph of its README."""
    examples = []
    for readme in sorted(_ROOT.glob("*/README.md")):
        title, _, rest = readme.read_text("utf-8").partition("\n\n")
        examples.append(ExampleWorkspace(readme.parent.name, title.lstrip("# "), rest.partition("\n\n")[0]))
    return examples


def find_example(name: str) -> Path:
    names = [example.name for example in list_examples()]
    if name not in names:
        raise NotFound(
            "not_found", f"There is no example {name[:100]!r}.", f"Try one of: {', '.join(names)}."
        )
    return _ROOT / name


def copy_example(example: Path, folder: Folder) -> None:
    for file in example.rglob("*"):
        path = file.relative_to(example)
        if file.is_file() and path.parts[0] != "data":
            folder.write(path.as_posix(), file.read_bytes())
