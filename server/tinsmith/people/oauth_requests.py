"""Writes the two requests of OAuth 2, for an API's provider and for the server's own issuer.

Authlib's async client cannot take our guarded transport, so Authlib only writes them. It is slow to import.
"""

from collections.abc import Sequence
from typing import Any


def authorization_link(
    endpoint: str,
    client_id: str,
    scopes: Sequence[str],
    redirect_uri: str,
    state: str,
    verifier: str,
    /,
    **params: str,
) -> str:
    """The page at which a person signs in, with PKCE's challenge for `verifier`."""
    from authlib.oauth2.client import OAuth2Client

    client = OAuth2Client(
        None, client_id, scope=list(scopes), redirect_uri=redirect_uri, code_challenge_method="S256"
    )
    return str(client.create_authorization_url(endpoint, state, verifier, **params)[0])


def token_request(
    endpoint: str, client_id: str, secret: str | None, client_auth: str, grant: str, /, **fields: Any
) -> tuple[str, dict[str, str], str]:
    """The URL, headers and body of a POST for a token. `client_auth` is "basic" or "post"."""
    from authlib.oauth2.auth import ClientAuth
    from authlib.oauth2.client import DEFAULT_HEADERS
    from authlib.oauth2.rfc6749.parameters import prepare_token_request

    auth = ClientAuth(client_id, secret, f"client_secret_{client_auth}" if secret else "none")
    url, headers, body = auth.prepare(
        "POST", endpoint, dict(DEFAULT_HEADERS), prepare_token_request(grant, **fields)
    )
    return url, dict(headers), body
