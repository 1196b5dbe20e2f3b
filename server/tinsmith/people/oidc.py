"""An OpenID Connect issuer, whose signed tokens stand in for ours."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, cast

import httpx
from cachetools import TLRUCache
from joserfc import jwt
from joserfc.errors import BadSignatureError, InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry
from pydantic import BaseModel, Field, Json, StringConstraints

from tinsmith.errors import Forbidden, Invalid, Unauthorized, Unavailable
from tinsmith.net.certificates import Certificates
from tinsmith.net.proxies import Proxies
from tinsmith.net.transport import ProxiedTransport
from tinsmith.people.caller import Caller, Role
from tinsmith.people.tokens import Allowance

logger = logging.getLogger(__name__)

KEYS_SECONDS = 300
"""A key that the issuer withdraws is trusted for about this long, and then VERIFIED_SECONDS."""
REFETCH_SECONDS = 5
VERIFIED_SECONDS = 60
CLOCK_SKEW_SECONDS = 30
# No HS256 and no "none": anyone who has the published keys could sign with those.
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)] + [
    "EdDSA",
    "Ed25519",
]
_REGISTRY = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
_ROLES: tuple[Role, ...] = ("admin", "approver", "caller")
_SECURE_URL = r"^(https://[^/]|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$))"
Grant = Annotated[str, StringConstraints(pattern=r"^(admin|approver( +\S+)*|caller( +\S+)+)$")]


class OidcSettings(BaseModel, extra="forbid"):
    """The variables TINSMITH_OIDC_ISSUER and so on."""

    issuer: str = Field(pattern=_SECURE_URL)
    audience: str
    roles: Json[dict[str, Grant]]
    roles_claim: str = "groups"
    name_claim: str = "sub"
    client_id: str | None = None
    client_secret: str | None = Field(None, repr=False)
    scopes: str | None = None

    @property
    def client(self) -> str:
        """What the issuer knows the login page as."""
        return self.client_id or self.audience


class Issuer:
    def __init__(self, settings: OidcSettings, allowance: Allowance, environ: Mapping[str, str]) -> None:
        self._proxies, self._certificates = Proxies(environ), Certificates(environ)
        self.settings = settings
        self._allowance = allowance
        self.metadata: dict[str, Any] = {}
        """The discovery document, once the keys have been fetched."""
        self._keys: KeySet | None = None
        self._fetched = self._tried = -math.inf
        self._fetching = asyncio.Lock()
        self._verified: TLRUCache[tuple[str, ...], tuple[Caller, float]] = TLRUCache(
            10_000, lambda _token, known, now: min(known[1], now + VERIFIED_SECONDS), time.time
        )

    def http_client(self, timeout: float) -> httpx.AsyncClient:
        """An HTTP client for the issuer, with the proxies and authorities that every other request uses."""
        return httpx.AsyncClient(
            transport=ProxiedTransport(self._proxies, self._certificates), timeout=timeout, trust_env=False
        )

    async def identify(self, token: str, resources: Sequence[str] = ()) -> Caller:
        """The caller of a signed token.

        `resources` are URLs that stand for this server as an audience too.
        """
        if known := self._verified.get((token, *resources)):
            return known[0]
        claims = await self.verified_claims(token, [self.settings.audience, *resources])
        caller = self.caller(claims)
        self._verified[token, *resources] = caller, claims["exp"]
        return caller

    async def endpoint(self, name: str) -> str:
        await self._keys_newer_than(KEYS_SECONDS)
        if not isinstance(url := self.metadata.get(name), str):
            raise Unavailable("issuer_unavailable", f"{self.settings.issuer} publishes no {name}.")
        return url

    async def scopes(self) -> list[str]:
        """The scopes to ask for. By default only those that the issuer lists, as it may refuse others."""
        if self.settings.scopes:
            return self.settings.scopes.replace(",", " ").split()
        await self._keys_newer_than(KEYS_SECONDS)
        wanted = dict.fromkeys(["profile", "email", self.settings.roles_claim])
        return ["openid", *(scope for scope in wanted if scope in self.metadata.get("scopes_supported", ()))]

    async def verified_claims(self, token: str, audiences: list[str]) -> dict[str, Any]:
        try:
            claims = await self._signed_claims(token)
            jwt.JWTClaimsRegistry(
                leeway=CLOCK_SKEW_SECONDS,
                iss={"essential": True, "value": self.settings.issuer},
                aud={"essential": True, "values": audiences},
                exp={"essential": True},
            ).validate(claims)
        except (JoseError, ValueError, TypeError) as error:
            why = str(error)[:200].rstrip(": ") if isinstance(error, JoseError) else "it is malformed"
            raise _refused(why) from None
        return claims

    async def _signed_claims(self, token: str) -> dict[str, Any]:
        keys = await self._keys_newer_than(KEYS_SECONDS)
        try:
            return jwt.decode(token, keys, registry=_REGISTRY).claims
        except (InvalidKeyIdError, BadSignatureError):  # the issuer may have a new key
            return jwt.decode(token, await self._keys_newer_than(0), registry=_REGISTRY).claims

    async def _keys_newer_than(self, seconds: float) -> KeySet:
        """The issuer's keys, fetched again if older than this.

        While it is slow or down, its last keys serve.
        """
        others_may_go_on = seconds > 0 and self._keys is not None and self._fetching.locked()
        if time.monotonic() - self._fetched >= seconds and not others_may_go_on:
            async with self._fetching:
                if time.monotonic() - self._tried >= REFETCH_SECONDS:
                    await self._fetch_keys()
        if self._keys is None:
            message = f"The keys of {self.settings.issuer} could not be fetched."
            raise Unavailable("issuer_unavailable", message, "The server's log has the cause.")
        return self._keys

    async def _fetch_keys(self) -> None:
        try:
            async with self.http_client(timeout=5) as http:
                url = f"{self.settings.issuer.rstrip('/')}/.well-known/openid-configuration"
                metadata = (await http.get(url)).raise_for_status().json()
                keys = (await http.get(metadata["jwks_uri"])).raise_for_status().json()
            self._keys, self.metadata = KeySet.import_key_set(keys), metadata
            self._fetched = time.monotonic()
        except (httpx.HTTPError, Invalid, JoseError, ValueError, KeyError, TypeError) as error:
            logger.warning("The keys of %s could not be fetched: %r", self.settings.issuer, error)
        self._tried = time.monotonic()

    def lacks_claims(self, claims: dict[str, Any]) -> bool:
        return None in (_claim(claims, self.settings.name_claim), _claim(claims, self.settings.roles_claim))

    def essentials(self, claims: dict[str, Any]) -> dict[str, Any]:
        """The claims that make the same caller, in few enough bytes for a cookie."""
        self.caller(claims)
        settings = self.settings
        groups = [group for group in settings.roles if group in _groups(claims, settings.roles_claim)]
        return {settings.roles_claim: groups, settings.name_claim: _claim(claims, settings.name_claim)}

    def caller(self, claims: dict[str, Any]) -> Caller:
        settings = self.settings
        name = _claim(claims, settings.name_claim)
        if not (isinstance(name, str) and 0 < len(name) <= 255 and name.isprintable()):
            raise _refused(f"it has no usable {settings.name_claim!r} claim")
        if settings.name_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise _refused("its email address is not verified")
        groups = _groups(claims, settings.roles_claim)
        grants = [grant.split() for group, grant in settings.roles.items() if group in ("*", *groups)]
        if not grants:
            hint = f"An admin can map a value of your {settings.roles_claim!r} claim in TINSMITH_OIDC_ROLES."
            raise Forbidden("no_role", "You are signed in, but have no role here.", hint)
        role = cast(Role, min((grant[0] for grant in grants), key=_ROLES.index))
        workspaces = frozenset(workspace for grant in grants for workspace in grant[1:])
        limits = {} if role == "admin" else self._allowance.model_dump()
        return Caller(f"oidc:{name}", role, workspaces, **limits)


def _groups(claims: Mapping[str, Any], path: str) -> list[Any]:
    groups = _claim(claims, path)
    return groups if isinstance(groups, list) else [groups]


def _claim(claims: Mapping[str, Any], path: str) -> Any:
    """The claim at a path.

    Keycloak nests its claims, as in realm_access.roles. Auth0 names them by URLs, which have dots too.
    """
    if path in claims:
        return claims[path]
    first, _, rest = path.partition(".")
    return _claim(claims[first], rest) if isinstance(claims.get(first), dict) else None


def _refused(why: str) -> Unauthorized:
    return Unauthorized("unauthorized", f"The token was refused: {why}.", "Sign in to the issuer again.")
