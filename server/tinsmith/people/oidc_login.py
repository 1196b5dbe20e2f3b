"""Logging a browser in at the OIDC issuer, by authorization code with PKCE.

The server keeps nothing between the two halves, so they may reach different replicas.
"""

import hmac
import logging
import secrets
import time
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from tinsmith.errors import Unauthorized, Unavailable
from tinsmith.people.oauth_requests import authorization_link, token_request
from tinsmith.people.sign_in import SIGN_IN_SECONDS

if TYPE_CHECKING:
    from tinsmith.people.oidc import Issuer

logger = logging.getLogger(__name__)


def _random() -> str:
    return secrets.token_urlsafe(48)


class Login(BaseModel):
    """A login that has begun. The browser holds it, sealed, so no other browser can finish it."""

    redirect_uri: str
    next: str
    state: str = Field(default_factory=_random)
    nonce: str = Field(default_factory=_random)
    verifier: str = Field(default_factory=_random)
    expires: float = Field(default_factory=lambda: time.time() + SIGN_IN_SECONDS)

    def awaits(self, state: str) -> bool:
        same = hmac.compare_digest(state.encode(errors="replace"), self.state.encode())
        return same and time.time() < self.expires


async def authorization_url(issuer: "Issuer", login: Login) -> str:
    endpoint, scopes = await issuer.endpoint("authorization_endpoint"), await issuer.scopes()
    client = issuer.settings.client
    return authorization_link(
        endpoint, client, scopes, login.redirect_uri, login.state, login.verifier, nonce=login.nonce
    )


async def claims_for(issuer: "Issuer", login: Login, code: str) -> dict[str, Any]:
    """The claims of the ID token that the code earns."""
    import httpx

    settings = issuer.settings
    try:
        async with issuer.http_client(timeout=20) as http:
            url, headers, body = await _token_request(issuer, login, code)
            tokens = (await http.post(url, headers=headers, content=body)).json()
            if "id_token" not in tokens:
                raise _refused(f"{tokens.get('error', 'no ID token')} {tokens.get('error_description', '')}")
            claims = await issuer.verified_claims(tokens["id_token"], [settings.client])
            if claims.get("nonce") != login.nonce or claims.get("azp", settings.client) != settings.client:
                raise _refused("an ID token that is for another login")
            # Some issuers leave groups out of the ID token.
            if issuer.lacks_claims(claims) and (url := issuer.metadata.get("userinfo_endpoint", "")):
                answer = await http.get(url, headers={"Authorization": f"Bearer {tokens['access_token']}"})
                if answer.is_success and answer.json().get("sub") == claims.get("sub"):
                    return {**answer.json(), **claims}
            return claims
    except (httpx.HTTPError, ValueError, KeyError, TypeError, AttributeError) as error:
        logger.warning("A login at %s could not be finished: %r", settings.issuer, error)
        message = f"{settings.issuer} gave no answer that can be read."
        raise Unavailable("issuer_unavailable", message, "The server's log has the cause.") from None


async def _token_request(issuer: "Issuer", login: Login, code: str) -> tuple[str, dict[str, str], str]:
    url, secret = await issuer.endpoint("token_endpoint"), issuer.settings.client_secret
    offered = issuer.metadata.get("token_endpoint_auth_methods_supported", ())
    only_post = "client_secret_post" in offered and "client_secret_basic" not in offered
    fields = {"code": code, "redirect_uri": login.redirect_uri, "code_verifier": login.verifier}
    client_auth = "post" if only_post else "basic"
    return token_request(url, issuer.settings.client, secret, client_auth, "authorization_code", **fields)


def _refused(answer: str) -> Unauthorized:
    hint = "Try again. If it fails again, an admin can check TINSMITH_OIDC_CLIENT_ID and its secret."
    return Unauthorized("login_failed", f"The issuer answered with {answer.strip()[:300]}.", hint)
