"""Adding packages to a draft, and finding the file that an import of one means."""

from nodesemver import satisfies, valid_range

from tinsmith.errors import Conflict, NotFound
from tinsmith.files.base import Files
from tinsmith.home import Home
from tinsmith.packages import pins
from tinsmith.packages.specifier import Specifier
from tinsmith.runs.shapes import Question
from tinsmith.tools.context import Context

_ASKING = (
    "The code imports {}. If you agree, the package and those that it depends on are fetched from the "
    "registry and kept in this workspace. They will have the same rights as the workspace's other code."
)


async def resolve(context: Context, files: Files, text: str) -> str:
    """The path of a package's bundle. Nothing is looked up before an admin has agreed to the package."""
    specifier = Specifier.parse(text)
    workspace, package = context.workspace, _pinned(files, specifier)
    may_add = context.writes == "send" and not (context.access.frozen or context.offline or workspace.layers)

    # On the tape, so that a resumed call meets its answered question again, though the package is there now.
    if may_add and context.call.tape.constant(f"new {text}", lambda: "" if package else "new"):
        question = Question(kind="package", reason=_ASKING.format(specifier))
        await context.call.confirm(f"package {text}", question)
    if package and (path := pins.bundle_path(files, package, specifier)):
        return path
    if not may_add:
        hint = f"Import it once in execute_code, or run `tinsmith package add {workspace.id} {text}`."
        raise NotFound("package_not_added", f"{text} has not been added to this workspace.", hint)
    path = pins.bundle_path(files, await add(context.home, workspace.id, specifier), specifier)
    assert path
    return path


async def add(home: Home, workspace_id: str, specifier: Specifier) -> pins.Package:
    """Fetch a package and pin it in the draft.

    If it is pinned already, another module of that version is added.
    """
    from tinsmith.packages.fetching import fetch  # slow to import, and seldom needed

    files = home.workspaces.folder(workspace_id)
    async with home.lock("package", workspace_id, specifier.package):
        known = _pinned(files, specifier)
        if known and pins.bundle_path(files, known, specifier):
            return known
        wanted = Specifier(known.name, known.version, specifier.subpath) if known else specifier
        package, bundle = await fetch(home.config, wanted)
        if known:
            if known.integrity != package.integrity:
                raise Conflict("package_changed", f"The registry's {wanted} is not the one that was pinned.")
            new = [each for each in package.dependencies if each not in known.dependencies]
            package = known.model_copy(update={"dependencies": known.dependencies + new})
        await home.workspaces.require_draft(workspace_id)
        return pins.pin(files, package, specifier, bundle)


def _pinned(files: Files, specifier: Specifier) -> pins.Package | None:
    """The pinned package that a specifier means, if any.

    Raises if it names other versions; a tag fits any.
    """
    package, versions = pins.pinned(files).get(specifier.package), specifier.versions
    if package and versions and valid_range(versions, False) and not satisfies(package.version, versions):
        message = f"{package.name} is pinned at {package.version} here, which is not {versions}."
        raise Conflict(
            "package_pinned", message, "Import it with no version, or have an admin remove it first."
        )
    return package
