"""Chooses the secrets that a call through `api` carries. They go as placeholders, which the gate checks."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import parse_qsl, quote, urlsplit

from tinsmith.egress.policy import parse_hosts
from tinsmith.egress.scrub import placeholder
from tinsmith.egress.target import Target
from tinsmith.errors import Invalid
from tinsmith.sources.endpoint import BEARER, ApiRequest, CredentialPlace
from tinsmith.workspace.settings import SETTINGS_FILE, Secret, Settings

Credential = tuple[str, str, str]
"""A place (header, query or cookie), a name there, and the text to send."""


def secrets_for(settings: Settings, spec: str, target: Target) -> dict[str, Secret]:
    """The secret that the settings choose for this spec, or else all that are bound to the target's host."""
    if chosen := spec in settings.apis and settings.apis[spec].secret:
        return {chosen: settings.bound_secrets.get(chosen) or Secret(hosts=())}
    return {
        name: secret
        for name, secret in settings.bound_secrets.items()
        if any(rule.names_host(target) for rule in parse_hosts(secret.hosts, f"secrets.{name}"))
    }


def choose_credentials(
    secrets: Mapping[str, Secret], spec: str, ways: Sequence[Sequence[CredentialPlace]]
) -> list[Credential]:
    """The credentials to send. `ways` are the ways in which the spec lets a caller sign in.

    The first way for which every place has a secret is used. Otherwise the only secret goes in its likeliest
    place.
    """
    # The gate signs by itself, and needs to be told a key's name only if it could choose another.
    secrets = {
        name: secret
        for name, secret in secrets.items()
        if (len(secrets) == 1 if secret.sign else _own_place(secret) or not secret.has_place)
    }
    if not secrets or not ways:
        return []
    for way in ways:
        fitting = [
            [name for name, secret in secrets.items() if _is_meant_for(secret, place)] for place in way
        ]
        if all(fitting):
            names = [_only(each, spec) for each in fitting]
            return [_credential(name, secrets[name], place) for name, place in zip(names, way, strict=True)]
    name = _only(list(secrets), spec)
    return [_credential(name, secrets[name], _own_place(secrets[name]) or ways[0][0])]


def server_with_secret(request: ApiRequest, secrets: Mapping[str, Secret]) -> str:
    """The server's URL, with the host's only secret in its path if it belongs there and is absent."""
    name, template = next(((name, each.path) for name, each in secrets.items()), ("", None))
    if len(secrets) != 1 or not template or placeholder(name) in request.url:
        return request.server
    server, (before, _, after) = urlsplit(request.server), template.rstrip("/").partition("{}")
    path = server.path
    if path.startswith(before):  # the spec has an example or a variable there
        path = "".join(path.removeprefix(before).partition("/")[1:]).removeprefix(after)
    return server._replace(path=f"{before}{placeholder(name)}{after}{path}").geturl()


def with_credentials(request: ApiRequest, credentials: Sequence[Credential]) -> ApiRequest:
    """The request with the credentials added. A place that the code has filled stays as it is."""
    headers, query = dict(request.headers), request.query
    for place, name, text in credentials:
        if place == "header":
            headers.setdefault(name.lower(), text)
        elif place == "cookie" and f"; {name}=" not in f"; {headers.get('cookie', '')}":
            headers["cookie"] = "; ".join(filter(None, [headers.get("cookie"), f"{name}={text}"]))
        elif place == "query" and name not in dict(parse_qsl(query)):
            query = "&".join(filter(None, [query, f"{quote(name, safe='')}={text}"]))
    return replace(request, headers=headers, query=query)


def _own_place(secret: Secret) -> CredentialPlace | None:
    if secret.query:
        return CredentialPlace("query", secret.query)
    if secret.header and secret.header.lower() != "authorization":
        return CredentialPlace("header", secret.header)
    return BEARER if secret.header or secret.sign or secret.oauth or secret.scheme or secret.user else None


def _is_meant_for(secret: Secret, place: CredentialPlace) -> bool:
    if place.place == "query":
        return secret.query == place.name
    if place.is_authorization:
        return _own_place(secret) in (None, BEARER)
    return (secret.header or "").lower() == ("cookie" if place.place == "cookie" else place.name.lower())


def _only(names: list[str], spec: str) -> str:
    if len(names) > 1:
        message = f"Several secrets fit the {spec} API: {', '.join(names)}."
        hint = f'Ask the user to choose, with secret = "{names[0]}" under [apis.{spec}] in {SETTINGS_FILE}.'
        raise Invalid("ambiguous_secret", message, hint)
    return names[0]


def _credential(name: str, secret: Secret, place: CredentialPlace) -> Credential:
    text = placeholder(name)
    scheme = secret.scheme or ("Bearer" if secret.oauth and place.is_authorization else place.scheme)
    if secret.user is not None:
        scheme, text = "Basic", f"{secret.user}:{text}"
    if scheme.lower() == "basic":
        text = base64.b64encode(text.encode()).decode()
    # A scheme that ends in = runs on into the secret, as PagerDuty's "Token token=" does.
    return place.place, place.name, f"{scheme}{'' if scheme.endswith('=') else ' '}{text}".lstrip()
