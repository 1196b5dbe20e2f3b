"""Where a home keeps things, and what its environment says. Cheap to import, as every command needs it."""

import json
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from tinsmith.errors import Conflict, Invalid, Unavailable


@dataclass(frozen=True)
class Config:
    root: Path
    environ: Mapping[str, str] = field(repr=False)

    @classmethod
    def load(cls, home: Path | None = None) -> "Config":
        return cls((home or Path(os.environ.get("TINSMITH_HOME") or ".")).resolve(), dict(os.environ))

    @property
    def state(self) -> Path:
        """The server's own folder. Only its user may look inside."""
        folder = self.root / ".tinsmith"
        if not folder.is_dir():
            try:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                (folder / ".gitignore").write_text("*\n")
            except OSError as error:
                hint = "Set TINSMITH_HOME to a folder that you can write."
                raise Unavailable("bad_home", f"Cannot create {folder}: {error.strerror}.", hint) from None
        return folder

    @property
    def database_url(self) -> str:
        if url := self.environ.get("TINSMITH_DATABASE_URL"):
            return url
        if self.moved_mark.exists():
            raise Conflict(
                "database_moved",
                "This home's database was copied to Postgres, so its runs and loops would go on twice.",
                f"Set TINSMITH_DATABASE_URL. To use the old SQLite file anyway, delete {self.moved_mark}.",
            )
        return f"sqlite:///{self.state / 'tinsmith.db'}"

    @property
    def moved_mark(self) -> Path:
        """The file that says that the SQLite database is out of date."""
        return self.state / "moved-to-postgres"

    @property
    def engine_url(self) -> str:
        # SQLite has one writer for each file, so the engine would otherwise queue behind the event log.
        return self.environ.get("TINSMITH_DATABASE_URL") or f"sqlite:///{self.state / 'engine.db'}"

    @property
    def on_postgres(self) -> bool:
        return self.environ.get("TINSMITH_DATABASE_URL", "").startswith("postgres")

    @property
    def lease_seconds(self) -> float:
        """How long a replica may be silent before the others take over its runs."""
        return (
            self.number("TINSMITH_LEASE_SECONDS", lambda n: 1 <= n <= 3600, "a number from 1 to 3600") or 30
        )

    @property
    def sandboxes(self) -> int | None:
        """The most Deno processes at once, unless free memory is to decide."""
        most = self.number("TINSMITH_SANDBOXES", lambda n: 4 <= n <= 4096, "a number from 4 to 4096")
        return int(most) if most else None

    @property
    def public_urls(self) -> tuple[str, ...]:
        """The URLs that others reach the server by."""
        urls = self.environ.get("TINSMITH_PUBLIC_URL", "").replace(",", " ").split()
        return tuple(url.rstrip("/") for url in urls)

    @property
    def public_url(self) -> str | None:
        """The first of the public URLs, which links are made with."""
        return next(iter(self.public_urls), None)

    @property
    def token(self) -> str:
        """The admin's bearer token."""
        return self.environ.get("TINSMITH_TOKEN", "").strip() or self.kept_secret("token")

    def kept_secret(self, name: str) -> str:
        """A random value, made on first use and kept in the home."""
        path = self.state / name
        with FileLock(self.state / "secrets.lock"):
            if not path.exists() or not path.stat().st_size:
                path.touch(mode=0o600)
                path.write_text(secrets.token_urlsafe(32))
            return path.read_text().strip()

    @contextmanager
    def serving(self, url: str) -> Iterator[None]:
        """Hold the home's lock, so that commands become this server's clients.

        Replicas may share a home. The first holds the lock, and the others do without.
        """
        lock = FileLock(self.state / "server.lock")
        try:
            with self._looking(), suppress(Timeout):
                lock.acquire(timeout=1)  # the last server may still be on its way out
                (self.state / "server.json").write_text(json.dumps({"version": 1, "url": url}))
            if not (lock.is_locked or self.on_postgres):
                message = f"A server is already running on {self.root}, at {self.server_url()}."
                raise Conflict("home_in_use", message, "Use that one, or give this one another --home.")
            yield
        finally:
            lock.release()

    def server_url(self) -> str | None:
        """The address of the server that holds this home, if one does."""
        with self._looking():
            try:
                with FileLock(self.state / "server.lock", timeout=0):
                    return None
            except Timeout:
                return str(json.loads((self.state / "server.json").read_text())["url"])

    def _looking(self) -> FileLock:
        """The lock to hold while trying the server's lock, so that whoever has that has left an address."""
        return FileLock(self.state / "looking.lock", poll_interval=0.005)

    def number(self, variable: str, fits: Callable[[float], bool], wanted: str) -> float | None:
        """The number in a variable, or None if it is not set. `wanted` says in words what `fits`."""
        if not (text := self.environ.get(variable, "").strip()):
            return None
        with suppress(ValueError):
            if fits(number := float(text)):
                return number
        raise Invalid("bad_setting", f"{variable} must be {wanted}.")
