"""The tokens that keys have earned. Each replica earns its own, and keeps them only in memory."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from cachetools import LRUCache
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from tinsmith.egress.keys import SigningKey
from tinsmith.egress.policy import Policy
from tinsmith.egress.scrub import Scrubber
from tinsmith.egress.signing.assertions import AssertionRequest, TokenSigning, token_request, token_url
from tinsmith.egress.target import Target, parse_target
from tinsmith.egress.transport import Transport
from tinsmith.errors import Forbidden, TinsmithError, Unavailable
from tinsmith.runs.events import Requested

Audit = Callable[[Requested], None]

TIMEOUT_SECONDS = 20
_EARLY_SECONDS = 60


def renewal_time(issued: float, life: float) -> float:
    """When to renew a token that lasts `life` seconds: a little early, so that it does not end on the way."""
    return issued + life - min(_EARLY_SECONDS, life / 2)


class _Answer(BaseModel, defer_build=True):
    token: str = Field(validation_alias=AliasChoices("token", "access_token"), pattern=r"^[!-~]{8,}$")
    expires_at: datetime | None = None
    expires_in: float = 3600


@dataclass(slots=True)
class _Held:
    token: str = field(default="", repr=False)
    renew_at: float = 0.0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class EarnedTokens:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._held: LRUCache[tuple[str, TokenSigning, str], _Held] = LRUCache(10_000)

    async def get(
        self, key: SigningKey, settings: TokenSigning, target: Target, policy: Policy, audit: Audit
    ) -> str:
        """A token for the key, renewed if it is due.

        Requests that need one at the same time share one renewal.
        """
        url = token_url(settings, target)
        held = self._held.setdefault((key.value, settings, url), _Held())
        async with held.lock:
            if time.time() >= held.renew_at:
                request = await asyncio.to_thread(token_request, key, settings)
                answer, now = await self._ask_audited(key.name, url, request, policy, audit), time.time()
                life = answer.expires_at.timestamp() - now if answer.expires_at else answer.expires_in
                held.token, held.renew_at = answer.token, renewal_time(now, life)
            return held.token

    def forget(self, token: str) -> bool:
        """Drop a token that an API refused before its time. Returns whether it was one of ours."""
        found = [held for held in self._held.values() if held.token == token]
        for held in found:
            held.renew_at = 0.0
        return bool(found)

    async def _ask_audited(
        self, name: str, url: str, request: AssertionRequest, policy: Policy, audit: Audit
    ) -> _Answer:
        """Ask for a token, and audit that as a read: it needs no consent and changes no data."""
        real = policy.send_to.target(parse_target(url))
        row = Requested(
            method="POST", url=real.url, host=real.authority, operation=f"token for {name}", decision="read"
        )
        try:
            return await self._ask(name, url, request, policy, row)
        except TinsmithError as error:
            row.error, row.decision = error.code, "refused" if isinstance(error, Forbidden) else "read"
            raise
        finally:
            audit(row)

    async def _ask(
        self, name: str, url: str, request: AssertionRequest, policy: Policy, row: Requested
    ) -> _Answer:
        from tinsmith.egress.client import guarded_client  # httpx is slow to import

        client = guarded_client(self._transport, policy)
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                response = await client.post(url, headers=request.headers, data=request.form)
            row.status = response.status_code
            return _Answer.model_validate_json(response.content)
        except TimeoutError:
            said = f"gave no answer in {TIMEOUT_SECONDS} s"
        except Unavailable as error:
            said = f"could not be asked. {error.message.rstrip('.')}"
        except ValidationError:
            # An answer that claims success may hold a token that we could not read.
            text = "" if response.is_success else response.text
            text = Scrubber.of([(name, request.assertion)]).scrub_text(text)
            said = f"answered {response.status_code} {text[:300]}".strip()
        message = f"{name} earned no token, so the request was not sent: {url} {said}."
        raise Unavailable("sign_in_failed", message, "Try again later, or have an admin check its `sign`.")
