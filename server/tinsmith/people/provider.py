"""An API's OAuth 2 provider: where its endpoints are, and how to ask them for a token."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, ValidationError

from tinsmith.egress.scrub import MIN_SECRET_LENGTH, Scrubber
from tinsmith.egress.signing.tokens import renewal_time
from tinsmith.errors import Forbidden, Invalid, TinsmithError, Unavailable
from tinsmith.home import Home
from tinsmith.people.oauth_requests import authorization_link, token_request
from tinsmith.people.secret_store import SecretKey, StoredSecret
from tinsmith.runs.own_requests import audit_own_request
from tinsmith.sources.openapi.model import OAuthFlow
from tinsmith.sources.urls import without_credentials
from tinsmith.workspace.secret_settings import OAuth
from tinsmith.workspace.settings import SETTINGS_FILE, Settings
from tinsmith.workspace.workspaces import Workspace

TIMEOUT_SECONDS = 20
_FLOWS = {"authorization_code": "authorizationCode", "client_credentials": "clientCredentials"}
_SENT_SECRETS = ("code", "code_verifier", "refresh_token")
# Gitea and GitHub each have their own word for RFC 6749's invalid_grant.
_ENDED = ("invalid_grant", "unauthorized_client", "bad_refresh_token")


class GrantEnded(Unavailable):
    """The provider will not take this code or refresh token, now or later."""


class _Issued(BaseModel):
    access_token: str = Field(min_length=MIN_SECRET_LENGTH)
    refresh_token: str | None = None
    expires_in: float | None = None


@dataclass(frozen=True)
class OAuthProvider:
    home: Home
    settings: Settings
    oauth: OAuth
    authorization_url: str
    token_url: str
    refresh_url: str

    @property
    def identity(self) -> str:
        return f"{self.oauth.client_id} {self.refresh_url}"

    def can_refresh(self, held: StoredSecret) -> bool:
        """Whether it has a refresh token from this endpoint and client, since no other may be sent one."""
        return held.refresh_token is not None and held.issuer == self.identity

    def sign_in_url(self, redirect_uri: str, state: str, verifier: str) -> str:
        oauth = self.oauth
        return authorization_link(
            self.authorization_url,
            oauth.client_id,
            oauth.scopes,
            redirect_uri,
            state,
            verifier,
            **oauth.params,
        )

    async def redeem(self, key: SecretKey, code: str, redirect_uri: str, verifier: str) -> StoredSecret:
        return await self._ask(
            key,
            self.token_url,
            "authorization_code",
            code=code,
            redirect_uri=redirect_uri,
            code_verifier=verifier,
        )

    async def refresh(self, key: SecretKey, refresh_token: str) -> StoredSecret:
        return await self._ask(key, self.refresh_url, "refresh_token", refresh_token=refresh_token)

    async def client_token(self, key: SecretKey) -> StoredSecret:
        fields: dict[str, Any] = {"scope": self.oauth.scopes, **self.oauth.params}
        return await self._ask(key, self.token_url, "client_credentials", **fields)

    async def _ask(self, key: SecretKey, url: str, grant: str, /, **fields: Any) -> StoredSecret:
        asked = time.time()
        status, answer = await self._post(key, url, grant, fields)
        try:
            issued = _Issued.model_validate(answer)
        except ValidationError:
            raise self._refusal(url, status, answer, fields) from None
        life = issued.expires_in
        return StoredSecret(
            issued.access_token,
            issued.refresh_token or fields.get("refresh_token"),
            self.identity,
            renewal_time(asked, life) if life and life > 0 else None,
        )

    async def _post(
        self, key: SecretKey, url: str, grant: str, fields: dict[str, Any]
    ) -> tuple[int, dict[str, Any]]:
        oauth, secret = self.oauth, self._client_secret()
        url, headers, body = token_request(url, oauth.client_id, secret, oauth.client_auth, grant, **fields)
        host = urlsplit(url).netloc.rpartition("@")[2].lower()
        audit = partial(
            audit_own_request,
            self.home.database,
            workspace=key.workspace,
            caller=key.caller,
            tool="oauth",
            url=without_credentials(url),
            host=host,
            operation=f"token for {key.name.split()[0]}",
        )
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                response = await self.home.gate.client(self.settings).post(url, headers=headers, content=body)
        except TinsmithError as error:
            audit(
                decision="refused" if isinstance(error, Forbidden) else "read", status=None, error=error.code
            )
            raise
        except TimeoutError:
            audit(decision="read", status=None, error="no_answer")
            raise Unavailable("oauth_failed", f"{url} gave no answer in {TIMEOUT_SECONDS} s.") from None
        audit(decision="read", status=response.status_code, error=None)
        try:
            return response.status_code, dict(response.json())
        except (ValueError, TypeError):
            return response.status_code, {}

    def _client_secret(self) -> str:
        name = self.oauth.client_secret_env
        secret = self.home.config.environ.get(name, "").strip() if name else ""
        if name and not secret:
            message = f"{name}, the OAuth client's secret, is not set."
            raise Invalid("secret_missing", message, "Set it in the server's environment.")
        return secret

    def _refusal(self, url: str, status: int, answer: dict[str, Any], sent: dict[str, Any]) -> Unavailable:
        said = " ".join(str(answer[key]) for key in ("error", "error_description") if answer.get(key))
        secrets = [(name, sent[name]) for name in _SENT_SECRETS if name in sent]
        said = Scrubber.of([*secrets, ("client_secret", self._client_secret())]).scrub_text(said)
        # Some providers blame the grant for a wrong client secret, which must not sign everyone out.
        ended = status < 500 and answer.get("error") in _ENDED and "client secret" not in said
        return (GrantEnded if ended else Unavailable)(
            "oauth_failed",
            f"{url} gave no token. It answered {status} {said[:300]}".rstrip(" .") + ".",
            f"Try again later, or have an admin check the `oauth` settings in {SETTINGS_FILE}.",
        )


async def provider_of(home: Home, workspace: Workspace, name: str, oauth: OAuth) -> OAuthProvider:
    """A secret's provider, with the settings' endpoints or else those of the spec's security scheme."""
    signs_in = oauth.flow == "authorization_code"
    flow = OAuthFlow(None, None, None, {})
    if not oauth.token_url or (signs_in and not oauth.authorization_url):
        flow = await _declared_flow(home, workspace, name, oauth)
    token_url = oauth.token_url or flow.token_url or ""
    authorization_url = oauth.authorization_url or flow.authorization_url or ""
    for url in (token_url, authorization_url) if signs_in else (token_url,):
        if not url.startswith(("https://", "http://")):
            raise _misconfigured(name, f"the endpoint {url!r} is not a full URL")
    refresh_url = oauth.token_url or flow.refresh_url or token_url
    urls = map(home.gate.policy(workspace.settings).send_to.url, (authorization_url, token_url, refresh_url))
    return OAuthProvider(home, workspace.settings, oauth, *urls)


async def _declared_flow(home: Home, workspace: Workspace, name: str, oauth: OAuth) -> OAuthFlow:
    catalog, kind = await home.workspaces.catalog(workspace), _FLOWS[oauth.flow]
    specs = [catalog.spec(oauth.spec)] if oauth.spec else list(catalog.specs.values())
    # Every workspace sees the home's specs, and another API's provider must not get this client's secret.
    hosts = {_host_name(host) for host in workspace.settings.bound_secrets[name].hosts}
    send_to = home.gate.policy(workspace.settings).send_to
    found = {
        f"{spec.name}'s {title}": scheme.flows[kind]
        for spec in specs
        if oauth.spec or not hosts.isdisjoint(map(_host_name, send_to.rules(spec.hosts)))
        for title, scheme in spec.security_schemes.items()
        if kind in scheme.flows and oauth.scheme in (None, title)
    }
    if len(found) != 1:
        which = f"several ({', '.join(found)})" if found else "none"
        raise _misconfigured(name, f"of the security schemes for its hosts, {which} have the flow {kind}")
    return next(iter(found.values()))


def _host_name(host: str) -> str:
    return host.rpartition("://")[2].lower().removesuffix(":443")


def _misconfigured(name: str, problem: str) -> Invalid:
    hint = "Name the `spec` and `scheme`, or give `token_url` and `authorization_url`."
    return Invalid("bad_settings", f"{SETTINGS_FILE}: secrets.{name}.oauth: {problem}.", hint)
