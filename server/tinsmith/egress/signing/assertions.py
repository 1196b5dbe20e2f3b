"""How a GitHub App and a Google service account ask for a token: each signs a short-lived JWT."""

import json
import time
from dataclasses import dataclass, field
from typing import Any

from tinsmith.egress.keys import SigningKey
from tinsmith.egress.target import Target
from tinsmith.workspace.secret_settings import GitHubAppSigning, GoogleSigning

TokenSigning = GitHubAppSigning | GoogleSigning
_CLOCK_DRIFT_SECONDS = 60
_LIFE_SECONDS = 540
"""GitHub refuses a JWT that ends more than ten minutes ahead of its own clock."""


@dataclass(frozen=True, slots=True)
class AssertionRequest:
    assertion: str = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    form: dict[str, str] | None = field(default=None, repr=False)


def token_url(settings: TokenSigning, target: Target) -> str:
    """Where to ask for a token. A GitHub App asks the GitHub being called, so its JWT can go nowhere else."""
    if isinstance(settings, GoogleSigning):
        return settings.token_url
    if f".{target.host}".endswith((".github.com", ".githubusercontent.com")):
        api = "https://api.github.com"
    elif target.host.endswith(".ghe.com"):
        api = f"https://api.{'.'.join(target.host.split('.')[-3:])}"
    else:
        api = target.origin + ("/api/v3" if target.path.startswith("/api/") else "")
    return f"{api}/app/installations/{settings.installation_id}/access_tokens"


def token_request(key: SigningKey, settings: TokenSigning) -> AssertionRequest:
    from joserfc.errors import JoseError

    is_google = isinstance(settings, GoogleSigning)
    try:
        if isinstance(settings, GoogleSigning):
            return _as_service_account(json.loads(key.value), settings)
        # Files of variables often hold a key on one line, with \n for its line breaks.
        assertion = _jwt(key.value.replace("\\n", "\n"), {}, {"iss": str(settings.app_id)})
    except (JoseError, ValueError, KeyError, TypeError):
        wanted = "a service account's JSON key file" if is_google else "the app's PEM private key file"
        raise key.unusable(f"the text of {wanted}") from None
    headers = {"authorization": f"Bearer {assertion}", "accept": "application/vnd.github+json"}
    return AssertionRequest(assertion, headers)


def _as_service_account(account: dict[str, str], settings: GoogleSigning) -> AssertionRequest:
    claims = {"iss": account["client_email"], "scope": " ".join(settings.scopes), "aud": settings.token_url}
    if settings.subject:
        claims["sub"] = settings.subject
    header = {"kid": account["private_key_id"]} if "private_key_id" in account else {}
    assertion = _jwt(account["private_key"], header, claims)
    grant = "urn:ietf:params:oauth:grant-type:jwt-bearer"
    return AssertionRequest(assertion, form={"grant_type": grant, "assertion": assertion})


def _jwt(pem: str, header: dict[str, Any], claims: dict[str, Any]) -> str:
    from joserfc import jwt
    from joserfc.jwk import RSAKey

    now = int(time.time())
    times = {"iat": now - _CLOCK_DRIFT_SECONDS, "exp": now + _LIFE_SECONDS}
    return jwt.encode({"alg": "RS256", **header}, {**claims, **times}, RSAKey.import_key(pem))
