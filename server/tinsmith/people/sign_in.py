"""OAuth's authorization code flow, with PKCE. Its two halves may reach different replicas."""

import secrets
import time

from pydantic import BaseModel

from tinsmith.errors import Invalid
from tinsmith.home import Home
from tinsmith.people.provider import OAuthProvider, provider_of
from tinsmith.people.secret_store import SecretKey
from tinsmith.store.cipher import digest
from tinsmith.store.tables.people import sign_ins
from tinsmith.workspace.workspaces import Workspace

SIGN_IN_SECONDS = 600


class SignIn(BaseModel):
    """A sign-in that has begun, and waits for the provider's code."""

    key: SecretKey
    release: int | None
    provider: str
    redirect_uri: str
    verifier: str


async def begin(home: Home, workspace: Workspace, key: SecretKey, redirect_uri: str) -> str:
    """Begin a sign-in, and return the provider's page for the caller to open."""
    provider = await _provider(home, workspace, key.name)
    state, now = secrets.token_urlsafe(32), time.time()
    begun = SignIn(
        key=key,
        release=workspace.release and workspace.release.release,
        provider=provider.identity,
        redirect_uri=redirect_uri,
        verifier=secrets.token_urlsafe(48),
    )
    sealed = home.people.cipher.seal(begun.model_dump_json(), state)
    await home.database.execute(sign_ins.delete().where(sign_ins.c.expires < now))
    await home.database.execute(
        sign_ins.insert().values(digest=digest(state), sealed=sealed, expires=now + SIGN_IN_SECONDS)
    )
    return provider.sign_in_url(redirect_uri, state, begun.verifier)


async def pending(home: Home, state: str) -> SignIn:
    query = sign_ins.select().where(sign_ins.c.digest == digest(state), sign_ins.c.expires > time.time())
    for row in await home.database.rows(query):
        if text := home.people.cipher.open(row.sealed, state):
            return SignIn.model_validate_json(text)
    raise _gone()


async def finish(home: Home, state: str, code: str) -> SecretKey:
    begun = await pending(home, state)
    if not await home.database.execute(sign_ins.delete().where(sign_ins.c.digest == digest(state))):
        raise _gone()
    workspace = await home.workspaces.at(begun.key.workspace, begun.release)
    provider = await _provider(home, workspace, begun.key.name)
    if provider.identity != begun.provider:
        raise _gone()
    await home.people.secrets.save(
        begun.key, await provider.redeem(begun.key, code, begun.redirect_uri, begun.verifier)
    )
    return begun.key


async def _provider(home: Home, workspace: Workspace, name: str) -> OAuthProvider:
    secret = workspace.settings.bound_secrets.get(name)
    if not (secret and secret.oauth and secret.oauth.flow == "authorization_code"):
        hint = f"Store a value with `tinsmith secret set {workspace.id} {name}`."
        raise Invalid("no_sign_in", f"{name} is not set up for signing in.", hint)
    return await provider_of(home, workspace, name, secret.oauth)


def _gone() -> Invalid:
    return Invalid("sign_in_expired", "This sign-in has expired, or was finished already.", "Begin it again.")
