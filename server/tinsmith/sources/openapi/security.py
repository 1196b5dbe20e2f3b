"""Where an operation takes its credentials, by the spec's security schemes."""

import re

from tinsmith.sources.endpoint import BEARER, CredentialPlace
from tinsmith.sources.openapi.model import Contract, SecurityScheme

_KEY_PREFIX = re.compile(
    r"""(?:prepend|prefix|preced)\w* (?:it )?(?:with|by) (?:the word )?["'`](\w+) ?["'`]"""
)


def credential_places(contract: Contract, schemes: dict[str, SecurityScheme]) -> list[list[CredentialPlace]]:
    """The ways to sign in, the likeliest first. There is none only where the spec wants no credential."""
    if contract.security is not None and not any(contract.security):
        return []
    options = [list(option) for option in contract.security or ()] or [[name] for name in schemes]
    known = [[schemes[name] for name in option if name in schemes] for option in options]
    ranked = sorted(filter(None, known), key=lambda way: min(map(unlikeliness, way)))
    ways = [list(dict.fromkeys(filter(None, map(place_of, way)))) for way in ranked]
    return [way for way in ways if way] or [[BEARER]]


def place_of(scheme: SecurityScheme) -> CredentialPlace | None:
    if scheme.type == "http":
        return CredentialPlace(scheme=(scheme.scheme or "bearer").title())
    if scheme.type != "apiKey":
        return BEARER if scheme.type in ("oauth2", "openIdConnect") else None
    if not scheme.name or scheme.place not in ("header", "query", "cookie"):
        return None
    place = CredentialPlace(scheme.place, scheme.name)
    if not place.is_authorization:
        return place
    # Only the description can say what goes before the key, as in "token <key>".
    if prefix := _KEY_PREFIX.search(scheme.description[:400]):
        return CredentialPlace(scheme=prefix[1])
    return BEARER if "bearer" in scheme.description.lower() else CredentialPlace()


def unlikeliness(scheme: SecurityScheme | None) -> int:
    """Orders schemes by how unlikely they are to take a plain token. `Authorization` comes first."""
    if scheme is None or "deprecated" in scheme.description.lower():
        return 4
    if scheme.type == "http":
        return 2 if scheme.scheme not in (None, "bearer", "token") else 0
    if scheme.type in ("oauth2", "openIdConnect") or (scheme.name or "").lower() == "authorization":
        return 0
    return 1 if scheme.place == "header" and re.search("key|token", scheme.name or "", re.I) else 3
