"""Renewing OAuth tokens: one request at a time for each, whichever replicas need it."""

import asyncio

from tinsmith.home import Home
from tinsmith.people.provider import TIMEOUT_SECONDS, GrantEnded, OAuthProvider
from tinsmith.people.secret_store import SERVER, SecretKey, SecretStore, StoredSecret

LEASE_SECONDS = TIMEOUT_SECONDS + 10
"""After this, a replica that died while renewing is no longer waited for."""
POLL_SECONDS = 0.05


class Renewals:
    def __init__(self, home: Home, secrets: SecretStore) -> None:
        self._secrets = secrets
        self._under_way: dict[SecretKey, asyncio.Task[StoredSecret | None]] = {}
        home.closing.push_async_callback(self._finish)

    async def renew(self, key: SecretKey, provider: OAuthProvider) -> StoredSecret | None:
        """What is stored once the token has been renewed, here or elsewhere."""
        if key not in self._under_way:
            self._under_way[key] = asyncio.create_task(self._take_turn(key, provider))
            self._under_way[key].add_done_callback(lambda _: self._under_way.pop(key))
        # The provider may have rotated the refresh token already, so a cancelled call must not stop this.
        return await asyncio.shield(self._under_way[key])

    async def _take_turn(self, key: SecretKey, provider: OAuthProvider) -> StoredSecret | None:
        if key.caller == SERVER:
            await self._secrets.reserve(key)
        while (held := await self._secrets.latest(key)) and _is_due(key, held, provider):
            if await self._secrets.lease(key, held, LEASE_SECONDS):
                await self._ask_provider(key, held, provider)
                return await self._secrets.latest(key)
            await asyncio.sleep(POLL_SECONDS)
        return held

    async def _ask_provider(self, key: SecretKey, held: StoredSecret, provider: OAuthProvider) -> None:
        new = held
        try:
            if key.caller == SERVER:
                new = await provider.client_token(key)
            else:
                assert held.refresh_token
                new = await provider.refresh(key, held.refresh_token)
        except GrantEnded:
            if key.caller == SERVER:
                raise
            new = StoredSecret(issuer=held.issuer)
        finally:
            await self._secrets.replace(key, held, new)

    async def _finish(self) -> None:
        await asyncio.gather(*self._under_way.values(), return_exceptions=True)


def _is_due(key: SecretKey, held: StoredSecret, provider: OAuthProvider) -> bool:
    return not held.usable and (key.caller == SERVER or provider.can_refresh(held))
