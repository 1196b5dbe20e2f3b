"""Keeps issued cookies and tokens in the database, sealed, for the next start and for other replicas."""

import json
import time
from collections.abc import Collection
from functools import partial

from cachetools import LRUCache
from pydantic import TypeAdapter

from tinsmith.egress.issued import IssuedCredential, IssuedCredentials
from tinsmith.egress.scope import Scope
from tinsmith.runs.run_writer import RunWriter
from tinsmith.store.cipher import digest
from tinsmith.store.tables.issued import issued

KEPT_SECONDS = 30 * 86_400
SWEEP_SECONDS = 3600
_ERASED_AT_ONCE = 64
_SHAPE = TypeAdapter(IssuedCredential)


class IssuedStore:
    def __init__(self) -> None:
        self._empty: LRUCache[tuple[str, str], bool] = LRUCache(10_000)
        """The sessions that had none, as most do. They are looked up again only for a placeholder."""
        self._swept = 0.0

    async def restore(
        self, store: RunWriter, scope: Scope, held: IssuedCredentials, named: Collection[str]
    ) -> None:
        """Load the stored credentials that a request names, and save those that are issued from now on."""
        workspace, session = owner = _owner(scope)
        await self._erase_old(store, scope, held)
        held.save = partial(self._save, store, owner)
        if (held.restored or owner in self._empty) and all(name in held.credentials for name in named):
            return
        query = issued.select().filter_by(workspace=workspace, session=session)
        query = query.where(issued.c.time > time.time() - KEPT_SECONDS).order_by(issued.c.time)
        rows = await store.database.rows(query, flush=False)
        for row in sorted(rows, key=lambda row: row.name in named):  # the last in are the last dropped
            if row.name not in held.credentials and (text := store.cipher.open(row.sealed, *owner, row.name)):
                held.hold(row.name, _SHAPE.validate_python(json.loads(text)))
        held.restored = True
        if not rows:
            self._empty[owner] = True

    def _save(
        self, store: RunWriter, owner: tuple[str, str], name: str, credential: IssuedCredential
    ) -> None:
        """Store a credential in the next batch, so that no stored tape has a placeholder without a value."""
        sealed = store.cipher.seal(json.dumps(_SHAPE.dump_python(credential, mode="json")), *owner, name)
        store.database.put(
            issued, workspace=owner[0], session=owner[1], name=name, sealed=sealed, time=time.time()
        )
        self._empty.pop(owner, None)

    async def _erase_old(self, store: RunWriter, scope: Scope, held: IssuedCredentials) -> None:
        """Erase the credentials that a full session has dropped, and now and then all that have expired."""
        if len(held.dropped) >= _ERASED_AT_ONCE:
            workspace, session = _owner(scope)
            names, held.dropped = held.dropped - held.credentials.keys(), set()
            dropped = issued.delete().filter_by(workspace=workspace, session=session)
            await store.database.execute(dropped.where(issued.c.name.in_(names)), repeatable=True)
        if held.credentials and time.time() > self._swept + SWEEP_SECONDS:
            self._swept = time.time()
            expired = issued.delete().where(issued.c.time < self._swept - KEPT_SECONDS)
            await store.database.execute(expired, repeatable=True)


def _owner(scope: Scope) -> tuple[str, str]:
    """The workspace, and a digest of the session, whose name can be too long to index."""
    return scope.workspace, digest(scope.session)
