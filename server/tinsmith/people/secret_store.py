"""Callers' own values and OAuth tokens, encrypted in the database."""

import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from tinsmith.home import Home
from tinsmith.people.recent import Recent
from tinsmith.store.tables.people import secrets

SERVER = ""
"""The holder of a client-credentials token. No caller has this name."""


class SecretKey(NamedTuple):
    """What a stored secret is found by."""

    caller: str
    workspace: str
    name: str


@dataclass(frozen=True, slots=True)
class StoredSecret:
    value: str | None = field(default=None, repr=False)
    """None once the provider has ended the sign-in, or when the key that sealed it is gone."""
    refresh_token: str | None = field(default=None, repr=False)
    issuer: str | None = None
    """The OAuth client and endpoint that a token came from. None for a value that a person gave."""
    expires: float | None = None
    sealed: str = field(default="", repr=False)
    """As it was read. It differs with every save, so it also tells versions apart."""

    @property
    def usable(self) -> bool:
        return self.value is not None and (self.expires is None or time.time() < self.expires)


class SecretStore:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._database = home.database
        self._recent = Recent(self._load)

    async def of(self, caller: str, workspace: str) -> dict[str, StoredSecret]:
        return await self._recent.get((caller, workspace))

    async def latest(self, key: SecretKey) -> StoredSecret | None:
        self._recent.forget(key[:2])
        return (await self.of(key.caller, key.workspace)).get(key.name)

    async def save(self, key: SecretKey, held: StoredSecret) -> None:
        columns = self._columns(key, held)
        insert = self._database.insert(secrets).values(**key._asdict(), **columns)
        await self._change(key, insert.on_conflict_do_update(index_elements=key._fields, set_=columns))

    async def reserve(self, key: SecretKey) -> None:
        """Make an empty row unless there is one, so that there is something to lease."""
        insert = self._database.insert(secrets).values(**key._asdict(), **self._columns(key, StoredSecret()))
        await self._change(key, insert.on_conflict_do_nothing())

    async def lease(self, key: SecretKey, held: StoredSecret, seconds: float) -> bool:
        """The sole right to renew this version, on any replica. `replace` ends it."""
        now = time.time()
        change = _update(key, held).where(secrets.c.leased_until < now).values(leased_until=now + seconds)
        return bool(await self._database.execute(change))

    async def replace(self, key: SecretKey, old: StoredSecret, new: StoredSecret) -> None:
        """Store `new`, unless the caller has signed out, or in again, since `old` was read."""
        await self._change(key, _update(key, old).values(**self._columns(key, new)))

    async def expire(self, key: SecretKey, held: StoredSecret) -> None:
        await self._change(key, _update(key, held).values(expires=0))

    async def remove(self, key: SecretKey) -> None:
        await self._change(key, secrets.delete().where(*_at(key)))

    async def remove_everyones(self, workspace: str, name: str) -> None:
        """Remove every caller's value of a secret, and the server's tokens, which are named `NAME DIGEST`."""
        is_named = (secrets.c.name == name) | secrets.c.name.startswith(f"{name} ", autoescape=True)
        query = sa.select(*secrets.primary_key).filter_by(workspace=workspace).where(is_named)
        for row in await self._database.rows(query):
            await self.remove(SecretKey(*row))

    async def keys(self, caller: str) -> list[SecretKey]:
        query = sa.select(*secrets.primary_key).where(secrets.c.caller == caller)
        return [SecretKey(*row) for row in await self._database.rows(query)]

    async def _change(self, key: SecretKey, statement: sa.Executable) -> None:
        await self._database.execute(statement, repeatable=True)
        self._recent.forget(key[:2])

    def _columns(self, key: SecretKey, held: StoredSecret) -> dict[str, Any]:
        text = orjson.dumps({"value": held.value, "refresh_token": held.refresh_token, "issuer": held.issuer})
        sealed = self._home.people.cipher.seal(text.decode(), *key)
        return {"sealed": sealed, "expires": held.expires, "leased_until": 0}

    async def _load(self, holder: tuple[str, str]) -> dict[str, StoredSecret]:
        query = secrets.select().where(secrets.c.caller == holder[0], secrets.c.workspace == holder[1])
        found = {}
        for row in await self._database.rows(query, flush=False):
            text = self._home.people.cipher.open(row.sealed, *holder, row.name)
            found[row.name] = StoredSecret(
                **orjson.loads(text or "{}"), expires=row.expires, sealed=row.sealed
            )
        return found


def _at(key: SecretKey) -> list[sa.ColumnElement[bool]]:
    return [secrets.c[column] == value for column, value in key._asdict().items()]


def _update(key: SecretKey, held: StoredSecret) -> sa.Update:
    return secrets.update().where(*_at(key), secrets.c.sealed == held.sealed)
