"""The workspaces of a home: which exist, which are frozen, and what a reference such as `id@3` means."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from cachetools import LRUCache

from tinsmith.config import Config
from tinsmith.errors import Conflict, Invalid, NotFound, TinsmithError, did_you_mean
from tinsmith.files.base import Files
from tinsmith.files.folder import Folder
from tinsmith.files.layer import Layer
from tinsmith.files.shared_layers import SharedLayers, layer_key
from tinsmith.files.snapshot import Snapshot
from tinsmith.files.upkeep import clear_up
from tinsmith.store.database import Database
from tinsmith.store.tables import releases as tables
from tinsmith.workspace import release_rows
from tinsmith.workspace.catalog import Catalog, Catalogs
from tinsmith.workspace.release import Release
from tinsmith.workspace.release import WorkspaceState as WorkspaceState
from tinsmith.workspace.settings import SETTINGS_FILE, Settings, parse_settings

ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_GITIGNORE = b"# Working files, which may hold real API data. No release includes them.\n/data/\n"
# As many as 256 small releases, or two of the largest.
_RELEASE_BYTES_KEPT, _LEAST_COST = 512 << 20, 2 << 20
_OTHER_RELEASES_KEPT = 7
# Another replica may freeze or activate. What this process does itself counts at once.
STATE_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Workspace:
    """A workspace as one request sees it: the draft or a release, perhaps under layers."""

    id: str
    files: Files
    settings: Settings
    release: Release | None = None
    layers: tuple[str, ...] = ()


class Workspaces:
    def __init__(self, config: Config, database: Database, node: str = "") -> None:
        self.root = config.root / "workspaces"
        self.shared_specs = Folder(config.root / "specs")
        self.mounted: dict[str, Path] = {}
        """Folders from outside the home, served read-only."""
        copies = config.state / "cache" / "layers" / node
        self.layers = SharedLayers(database, copies if database.shared else config.state / "layers")
        self.journals = config.state / "journals"
        """Holds the journal of each draft, under its id."""
        self._catalogs = Catalogs(config.state / "cache" / "specs")
        self._database = database
        self._folders: dict[str, Folder] = {}
        self._settings: dict[str, tuple[str, Settings]] = {}
        self._states: dict[str, tuple[float, WorkspaceState]] = {}
        self._releases: LRUCache[tuple[str, int], tuple[Release, Snapshot]] = LRUCache(
            _RELEASE_BYTES_KEPT, _cost
        )

    def ids(self) -> list[str]:
        folders = {path.name for path in self.root.glob("*/") if path.is_dir() and ID.fullmatch(path.name)}
        return sorted(folders | self.mounted.keys())

    def create(self, workspace_id: str) -> WorkspaceState:
        with self.creating(workspace_id):
            return WorkspaceState(id=workspace_id)

    @contextmanager
    def creating(self, workspace_id: str) -> Iterator[None]:
        """Make a workspace for the block to fill. If that fails, the workspace is removed."""
        if not ID.fullmatch(workspace_id):
            hint = (
                "Use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit."
            )
            raise Invalid("bad_id", f"{workspace_id[:100]!r} cannot be a workspace's id.", hint)
        if workspace_id.casefold() in map(str.casefold, self.ids()):
            raise Conflict("already_exists", f"There is already a workspace {workspace_id!r}.")
        Folder(self.root).mkdir(workspace_id)
        try:
            self.folder(workspace_id).write(".gitignore", _GITIGNORE)
            yield
        except TinsmithError:
            Folder(self.root).remove(workspace_id)  # or the next try would find it there, half made
            raise

    def mount(self, folder: Path) -> str:
        """Serve a folder from outside the home, read-only. Its id is its name."""
        workspace_id = as_id(folder.resolve().name)[:64] or "agent"
        self.mounted[workspace_id] = folder.resolve()
        return workspace_id

    def folder(self, workspace_id: str) -> Folder:
        folder = self._folders.get(workspace_id)
        if folder is None and ID.fullmatch(workspace_id):
            folder = Folder(self.mounted.get(workspace_id) or self.root / workspace_id)
        if folder is None or not ((root := folder.stat("")) and root.is_dir):
            self._folders.pop(workspace_id, None)
            hint = did_you_mean(workspace_id, self.ids()) or "Create it with `tinsmith new`."
            raise NotFound("not_found", f"There is no workspace {workspace_id[:100]!r}.", hint)
        self._folders[workspace_id] = folder
        return folder

    def settings(self, workspace_id: str) -> Settings:
        folder = self._folders.get(workspace_id)
        entry = folder and folder.stat(SETTINGS_FILE)
        if not (folder and entry):  # where the file is, the folder is too
            folder = self.folder(workspace_id)
            entry = folder.stat(SETTINGS_FILE)
        version = entry.version if entry else ""
        known = self._settings.get(workspace_id)
        if known is None or known[0] != version:
            known = self._settings[workspace_id] = (
                version,
                parse_settings(folder.text(SETTINGS_FILE) if entry else ""),
            )
        return known[1]

    async def state(self, workspace_id: str) -> WorkspaceState:
        known = self._states.get(workspace_id)
        if known and time.monotonic() - known[0] < STATE_SECONDS:
            return known[1]
        self.folder(workspace_id)
        asked = time.monotonic()
        query = tables.workspaces.select().where(tables.workspaces.c.id == workspace_id)
        rows = await self._database.rows(query, flush=False)
        if self._states.get(workspace_id) is known:
            self._states[workspace_id] = (
                asked,
                WorkspaceState(**rows[0]._mapping) if rows else WorkspaceState(id=workspace_id),
            )
        return self._states[workspace_id][1]

    async def change_state(self, workspace_id: str, **fields: bool | int) -> WorkspaceState:
        """Set only these fields, so that what another replica did to the others stays."""
        self.folder(workspace_id)
        state = await self._database.write(
            lambda connection: release_rows.change_state(connection, self._database, workspace_id, **fields)
        )
        self._states[workspace_id] = time.monotonic(), state
        return state

    def require_own(self, workspace_id: str, hint: str = "Deploy a new version to change it.") -> None:
        if workspace_id in self.mounted:
            raise Conflict("frozen", f"{workspace_id} is served read-only.", hint)

    async def require_draft(self, workspace_id: str) -> None:
        if (await self.state(workspace_id)).frozen:
            raise frozen(workspace_id)

    async def open(self, ref: str) -> Workspace:
        """The workspace that a reference names.

        `id` is the draft, or the active release while it is frozen. `id@3` and `id@live` are releases.
        """
        workspace_id, at, version = ref.partition("@")
        state = await self.state(workspace_id)
        if re.fullmatch(r"[0-9]{1,9}", version):
            if int(version) != state.release:  # another replica may have deleted it
                await self._find(workspace_id, int(version))
            return await self.at(workspace_id, int(version))
        if at and version != "live":
            raise NotFound("not_found", f"{ref[:100]!r} names no release.", f"Use {workspace_id}@3 or @live.")
        if at and state.release is None:
            raise NotFound("not_found", f"{workspace_id} has no release.", "Freeze it first.")
        return await self.at(workspace_id, state.release if at or state.frozen else None)

    async def at(self, workspace_id: str, number: int | None) -> Workspace:
        """A release by its number, or the draft. The settings are today's either way."""
        settings = self.settings(workspace_id)
        if number is None:
            return Workspace(workspace_id, self._folders[workspace_id], settings)
        release, snapshot = await self.release(workspace_id, number)
        return Workspace(workspace_id, snapshot, settings, release)

    def under(self, workspace: Workspace, layers: Sequence[str]) -> Workspace:
        files = workspace.files
        for name in layers:
            files = self.layer(workspace.id, name, files)
        return Workspace(
            workspace.id, files, workspace.settings, workspace.release, (*workspace.layers, *layers)
        )

    async def clear_up(self) -> None:
        drafts = {self.journals / name: self.root / name for name in self.ids() if name not in self.mounted}
        await clear_up(self._database, drafts, self.layers.root)

    def layer(self, workspace_id: str, name: str, base: Files) -> Layer:
        return Layer(base, _place_of(self.layers.root, workspace_id, name), self.layers.note_discarded)

    async def catalog(self, workspace: Workspace) -> Catalog:
        """The workspace's specs. Its layers do not count, since they cannot hold any."""
        files = workspace.files.bottom
        base_urls = workspace.settings.base_urls
        if isinstance(files, Folder):
            return await self._catalogs.open(files, self.shared_specs, base_urls)
        return await self._catalogs.open_snapshot(files, base_urls)

    async def releases(
        self, workspace_id: str, *, limit: int | None = None, before: int | None = None
    ) -> list[Release]:
        """A page of the workspace's releases, the newest first."""
        table, query = tables.releases, release_rows.kept(workspace_id)
        query = query if before is None else query.where(table.c.number < before)
        rows = await self._database.rows(query.order_by(table.c.number.desc()).limit(limit))
        return [Release.model_validate_json(row.data) for row in rows]

    async def release(self, workspace_id: str, number: int) -> tuple[Release, Snapshot]:
        key = workspace_id, number
        if key not in self._releases:
            found = Release.model_validate_json(await self._find(workspace_id, number))
            self._keep(workspace_id, found, await Snapshot.load(self._database, found.files))
        return self._releases[key]

    async def predecessor(self, workspace_id: str, release: Release) -> Release | None:
        """The release that this one replaced or, if that has been deleted, the nearest before it."""
        return next(iter(await self.releases(workspace_id, limit=1, before=release.predecessor + 1)), None)

    async def publish(
        self, workspace_id: str, release: Release, snapshot: Snapshot, *, replacing: int | None = None
    ) -> Release:
        """Number a release, store it, activate it and freeze the workspace, in one transaction.

        What is active already keeps its number. With `replacing`, that release must still be the active one.
        """
        release = await self._database.write(
            lambda connection: release_rows.publish(
                connection, self._database, workspace_id, release, snapshot, replacing
            )
        )
        self._keep(workspace_id, release, snapshot)
        self._states[workspace_id] = (
            time.monotonic(),
            WorkspaceState(id=workspace_id, frozen=True, release=release.release),
        )
        return release

    async def delete_release(self, workspace_id: str, number: int) -> None:
        await self._database.write(
            lambda connection: release_rows.delete_one(connection, self._database, workspace_id, number)
        )
        self._releases.pop((workspace_id, number), None)

    async def delete_releases(self, workspace_id: str) -> None:
        """Delete all of a workspace's releases, the live one too. It is then a draft again."""
        await self._database.write(lambda connection: release_rows.delete_all(connection, workspace_id))
        self._states[workspace_id] = 0, WorkspaceState(id=workspace_id)
        for key in [key for key in self._releases if key[0] == workspace_id]:
            del self._releases[key]

    async def _find(self, workspace_id: str, number: int) -> str:
        query = release_rows.kept(workspace_id).where(tables.releases.c.number == number)
        for row in await self._database.rows(query, flush=False):
            return str(row.data)
        raise release_rows.no_such_release(workspace_id, number)

    def _keep(self, workspace_id: str, release: Release, snapshot: Snapshot) -> None:
        """Cache a release, and drop the workspace's oldest: only a few are in use at a time."""
        key = workspace_id, release.release
        others = sorted(each for each in self._releases if each[0] == workspace_id and each != key)
        for older in others[:-_OTHER_RELEASES_KEPT]:
            del self._releases[older]
        self._releases.setdefault(key, (release, snapshot))


def _cost(kept: tuple[Release, Snapshot]) -> int:
    return min(max(kept[1].size, _LEAST_COST), _RELEASE_BYTES_KEPT)


@lru_cache(maxsize=1024)
def _place_of(root: Path, workspace_id: str, layer: str) -> Path:
    return root / layer_key(workspace_id, layer)


def as_id(name: str) -> str:
    """A file's name, with dashes for what an id cannot hold."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", name).strip("._-")


def frozen(workspace_id: str) -> Conflict:
    return Conflict(
        "frozen", f"{workspace_id} is frozen, so its files cannot change.", "Unfreeze it to edit the draft."
    )
