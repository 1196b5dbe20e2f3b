"""A caller's own values for a workspace's secrets. A value goes in, and never comes back out."""

from typing import Literal

from pydantic import BaseModel, Field

from tinsmith.egress.scrub import MIN_SECRET_LENGTH
from tinsmith.errors import Invalid, NotFound, did_you_mean
from tinsmith.home import Home
from tinsmith.people import sign_in
from tinsmith.people.caller import Caller
from tinsmith.people.provider import provider_of
from tinsmith.people.secret_store import SERVER, SecretKey, StoredSecret
from tinsmith.people.values import uses_client_token
from tinsmith.workspace.settings import Secret
from tinsmith.workspace.workspaces import Workspace

MAX_SECRET_LENGTH = 16_384
SecretState = Literal["own", "signed_in", "sign_in_again", "shared", "missing"]


class SecretStatus(BaseModel):
    name: str
    hosts: list[str]
    state: SecretState = Field(description="Whose value your calls use; `shared` is the server's")
    sign_in: bool = Field(description="Whether you get a value by signing in")


async def list_secrets(home: Home, caller: Caller, ref: str) -> list[SecretStatus]:
    workspace = await home.workspaces.open(caller.reach(ref))
    return [await _status(home, caller, workspace, name) for name in workspace.settings.bound_secrets]


async def set_secret(home: Home, caller: Caller, ref: str, name: str, value: str) -> SecretStatus:
    workspace, key = await _key(home, caller, ref, name)
    value = value.strip().removeprefix("\ufeff")
    if not (MIN_SECRET_LENGTH <= len(value) <= MAX_SECRET_LENGTH and value.isprintable()):
        message = (
            f"A secret is one line of {MIN_SECRET_LENGTH} to {MAX_SECRET_LENGTH:,} printable characters."
        )
        raise Invalid("bad_secret", message, "A shorter one could not be scrubbed from what the API sends.")
    await home.people.secrets.save(key, StoredSecret(value))
    return await _status(home, caller, workspace, name)


async def remove_secret(home: Home, caller: Caller, ref: str, name: str) -> SecretStatus:
    workspace, key = await _key(home, caller, ref, name)
    await home.people.secrets.remove(key)
    return await _status(home, caller, workspace, name)


async def forget_secrets(home: Home, caller: Caller, holder: str) -> int:
    """Remove all that someone has stored, in every workspace, as when they leave."""
    caller.require("admin")
    store = home.people.secrets
    keys = [] if holder == SERVER else await store.keys(holder)
    for key in keys:
        await store.remove(key)
    return len(keys)


async def begin_sign_in(home: Home, caller: Caller, ref: str, name: str, redirect_uri: str) -> str:
    """The provider's page, for the caller to open."""
    return await sign_in.begin(home, *await _key(home, caller, ref, name), redirect_uri)


async def _key(home: Home, caller: Caller, ref: str, name: str) -> tuple[Workspace, SecretKey]:
    """Only a bound secret: a plain variable may steer a frozen tool, and is the operator's to set."""
    workspace = await home.workspaces.open(caller.reach(ref))
    if name not in (bound := workspace.settings.bound_secrets):
        hint = did_you_mean(name, bound) or "An admin can bind it to its hosts under [secrets]."
        raise NotFound("not_found", f"{workspace.id} has no secret {name[:200]!r}.", hint)
    return workspace, SecretKey(caller.name, workspace.id, name)


async def _status(home: Home, caller: Caller, workspace: Workspace, name: str) -> SecretStatus:
    secret = workspace.settings.bound_secrets[name]
    held = (await home.people.secrets.of(caller.name, workspace.id)).get(name)
    signs_in = secret.oauth is not None and secret.oauth.flow == "authorization_code"
    state: SecretState
    if held is None:
        state = "shared" if _has_shared_value(home, name, secret) else "missing"
    elif held.usable:
        state = "signed_in" if held.issuer else "own"
    elif secret.oauth and (await provider_of(home, workspace, name, secret.oauth)).can_refresh(held):
        state = "signed_in"
    else:
        state = "sign_in_again" if signs_in else "missing"
    return SecretStatus(name=name, hosts=list(secret.hosts), state=state, sign_in=signs_in)


def _has_shared_value(home: Home, name: str, secret: Secret) -> bool:
    return uses_client_token(secret) or (secret.from_environment and bool(home.config.environ.get(name)))
