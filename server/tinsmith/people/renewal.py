"""Renewing OAuth tokens: one request at a time for each, whichever replicas need it."""

import asyncio

from tinsmith.home import Home
from tinsmith.people.keyring import SERVER, Held, Hook, Keyring
from tinsmith.people.provider import TIMEOUT_SECONDS, GrantEnded, Provider

LEASE_SECONDS = TIMEOUT_SECONDS + 10
"""After this, a replica that died while renewing is no longer waited for."""
POLL_SECONDS = 0.05


class Renewals:
    def __init__(self, home: Home) -> None:
        self._keyring = home.part(Keyring)
        self._under_way: dict[Hook, asyncio.Task[Held | None]] = {}
        home.closing.push_async_callback(self._finish)

    async def renew(self, hook: Hook, provider: Provider) -> Held | None:
        """What is stored once the token has been renewed, here or elsewhere."""
        if hook not in self._under_way:
            self._under_way[hook] = asyncio.create_task(self._take_turn(hook, provider))
            self._under_way[hook].add_done_callback(lambda _: self._under_way.pop(hook))
        # The provider may have rotated the refresh token already, so a cancelled call must not stop this.
        return await asyncio.shield(self._under_way[hook])

    async def _take_turn(self, hook: Hook, provider: Provider) -> Held | None:
        if hook.caller == SERVER:
            await self._keyring.reserve(hook)
        while (held := await self._keyring.latest(hook)) and _is_due(hook, held, provider):
            if await self._keyring.lease(hook, held, LEASE_SECONDS):
                await self._ask_provider(hook, held, provider)
                return await self._keyring.latest(hook)
            await asyncio.sleep(POLL_SECONDS)
        return held

    async def _ask_provider(self, hook: Hook, held: Held, provider: Provider) -> None:
        new = held
        try:
            if hook.caller == SERVER:
                new = await provider.client_token()
            else:
                assert held.refresh_token
                new = await provider.refresh(held.refresh_token)
        except GrantEnded:
            if hook.caller == SERVER:
                raise
            new = Held(issuer=held.issuer)
        finally:
            await self._keyring.replace(hook, held, new)

    async def _finish(self) -> None:
        await asyncio.gather(*self._under_way.values(), return_exceptions=True)


def _is_due(hook: Hook, held: Held, provider: Provider) -> bool:
    return not held.usable and (hook.caller == SERVER or provider.can_refresh(held))
