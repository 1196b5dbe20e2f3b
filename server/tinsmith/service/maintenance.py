"""Backing a home up, and moving it to Postgres. Both work on the home's files, so neither is served."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from tinsmith.config import Config
from tinsmith.errors import Conflict, Invalid, NotFound, Unavailable
from tinsmith.files.shared_layers import LayerCopy
from tinsmith.runs.events import ApprovalAsked
from tinsmith.runs.holds import DECIDED, DURABLE
from tinsmith.runs.shapes import Run
from tinsmith.store.copy import copy_tables, transactions
from tinsmith.store.tables.loops import loops
from tinsmith.store.tables.replicas import layer_files
from tinsmith.store.tables.runs import approvals, events, runs

FOLDERS = ("workspaces", "specs")
KEYS = ("token", "secret-key")
_RESTORED = "This waited when a backup was made, and may have been answered and done since."
_PAUSED = "This home is a backup. The loop would repeat work done since then: check, and then resume it."


def back_up(config: Config, destination: Path) -> dict[str, int]:
    """Make `destination` a SQLite home that is this one as it stands. It appears whole or not at all."""
    destination = destination.resolve()
    if destination.exists():
        raise Conflict("already_exists", f"{destination} exists already.", "Name a new folder.")
    if any(destination.is_relative_to(config.root / name) for name in (*FOLDERS, ".tinsmith")):
        raise Invalid("bad_path", f"{destination} is inside what it would hold.", "Name a folder elsewhere.")
    if not config.on_postgres:
        _require_database(config)
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".backup-", dir=destination.parent) as scratch:
            backup = Config(Path(scratch, "home"), {})
            backup.root.mkdir(mode=0o700)
            counts = _copy_database(config, backup)
            _copy_files(config, backup)
            backup.root.rename(destination)
    except OSError as error:
        raise Unavailable("backup_failed", f"Cannot back up to {destination}: {error}") from None
    return counts


def copy_to_postgres(config: Config, url: str) -> dict[str, int]:
    """Fill an empty Postgres database from the home's SQLite one, which is kept but no longer opened."""
    if not url.startswith("postgres"):
        hint = "Write it as postgresql://user:password@host/database."
        raise Invalid("bad_database_url", "That is not a Postgres URL.", hint)
    if server := config.server_url():
        message = f"A server is running on this home, at {server}."
        raise Conflict("home_in_use", message, "Stop it first, or its runs would go on in both databases.")
    home = Config(config.root, {})
    _require_database(home)
    with transactions(home.database_url, url) as (source, target):
        counts = copy_tables(source, target)
        for place in home.state.glob("layers/*/"):
            if rows := LayerCopy(place).changes():
                target.execute(layer_files.insert(), rows)
                counts[layer_files.name] += len(rows)
    home.moved_mark.touch()
    return counts


def _require_database(config: Config) -> None:
    if not Path(sa.make_url(config.database_url).database or "").is_file():
        raise NotFound("not_found", f"{config.root} has no SQLite database.", "Name the home with --home.")


def _copy_database(config: Config, backup: Config) -> dict[str, int]:
    with transactions(config.database_url, backup.database_url) as (source, target):
        counts = copy_tables(source, target)
        # These runs go on after the backup. Restored and resumed, they would send their later writes again.
        target.execute(
            runs.update().where(DURABLE | DECIDED).values(status="running", workflow=None, node="backup")
        )
        _doubt_waiting_runs(target)
        target.execute(loops.update().where(loops.c.paused.is_(None)).values(paused=_PAUSED))
        for row in target.execute(layer_files.select().order_by(layer_files.c.path)):
            LayerCopy(backup.state / "layers" / row.layer).apply(row)
        target.execute(layer_files.delete())
    return counts


def _doubt_waiting_runs(backup: sa.Connection) -> None:
    """Their questions may be answered after the backup, and then asked again when it is restored."""
    for row in backup.execute(sa.select(runs.c.data).where(runs.c.status == "waiting_approval")).all():
        run = Run.model_validate_json(row.data)
        if run.approval is None or run.approval.doubtful:
            continue
        asked = run.approval = run.approval.doubted(_RESTORED)
        backup.execute(runs.update().where(runs.c.id == run.id).values(data=run.model_dump_json()))
        backup.execute(
            approvals.update().where(approvals.c.id == asked.id).values(data=asked.model_dump_json())
        )
        of_run = events.c.run == run.id
        last = events.select().where(of_run, events.c.type == "approval_asked").order_by(events.c.seq.desc())
        for stored in backup.execute(last.limit(1)).all():
            event = ApprovalAsked.model_validate_json(stored.data).model_copy(update={"approval": asked})
            change = events.update().where(of_run, events.c.seq == stored.seq)
            backup.execute(change.values(data=event.model_dump_json()))


def _copy_files(config: Config, backup: Config) -> None:
    layers = [] if config.on_postgres else [".tinsmith/layers"]
    for name in [*FOLDERS, *layers]:
        if (config.root / name).is_dir():
            shutil.copytree(
                config.root / name, backup.root / name, symlinks=True, copy_function=_copy_if_there
            )
    # A workspace may be a link to a checkout, and a link would hold none of its files.
    for link in filter(Path.is_symlink, backup.root.glob("workspaces/*")):
        link.unlink()
        if (original := config.root / "workspaces" / link.name).is_dir():
            shutil.copytree(original, link, symlinks=True, copy_function=_copy_if_there)
    for name in KEYS:
        _copy_if_there(config.state / name, backup.state / name)


def _copy_if_there(source: str | Path, target: str | Path) -> None:
    """A running server removes files as it goes."""
    with suppress(FileNotFoundError):
        shutil.copy2(source, target)
