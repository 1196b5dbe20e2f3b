"""The `NL_*` values that a call is made with: the caller's own, and OAuth tokens."""

from dataclasses import replace

from tinsmith.egress.gate import Scope, placeholders_in
from tinsmith.errors import Forbidden, TinsmithError
from tinsmith.home import Home
from tinsmith.people.provider import provider_of
from tinsmith.people.secret_store import SERVER, SecretKey, StoredSecret
from tinsmith.runs.call import Call
from tinsmith.store.cipher import digest
from tinsmith.workspace.settings import Secret
from tinsmith.workspace.workspaces import Workspace
from tinsmith_sandbox import Request, Response

Holdings = dict[str, tuple[SecretKey, StoredSecret | None]]


async def own_values(home: Home, workspace: Workspace, caller: str) -> dict[str, str | None]:
    """The caller's own secrets, for `Scope.values`. Nothing is renewed, so a token may have expired."""
    return _values(await holdings(home, workspace, caller))


async def holdings(home: Home, workspace: Workspace, caller: str) -> Holdings:
    """The secrets that do not come from the server's environment for this caller, and what each holds."""
    found: Holdings = {}
    for name, secret in workspace.settings.bound_secrets.items():
        store, key = home.people.secrets, SecretKey(caller, workspace.id, name)
        held = (await store.of(caller, workspace.id)).get(name)
        if held is None and uses_client_token(secret):
            # Named after the settings, so that a change of client or scopes gets a new token.
            key = SecretKey(SERVER, workspace.id, f"{name} {digest(secret.model_dump_json())[:16]}")
            held = (await store.of(SERVER, workspace.id)).get(key.name)
        if held or not secret.from_environment:
            found[name] = key, held
    return found


def uses_client_token(secret: Secret) -> bool:
    return secret.oauth is not None and secret.oauth.flow == "client_credentials" and not secret.per_caller


async def fetch_as_caller(
    home: Home, workspace: Workspace, request: Request, scope: Scope, call: Call
) -> Response:
    """`Gate.fetch`, after renewing the tokens that this request names."""
    if call.tape.sealed or not scope.values:
        return await home.gate.fetch(request, scope, call)
    found = await holdings(home, workspace, call.log.run.caller)
    used, lacking = sorted(placeholders_in(request) & found.keys()), None
    for name in used:
        key, held = found[name]
        try:
            found[name] = key, held if held and held.usable else await _renewed(home, workspace, name, key)
        except TinsmithError as error:
            found[name], lacking = (key, None), error
    try:
        response = await home.gate.fetch(request, replace(scope, values=_values(found)), call)
    except TinsmithError as error:
        # Raised only now, because a request that is rehearsed or answered from the tape needs no value.
        if lacking and error.code == "secret_missing":
            call.note(lacking.code, lacking.with_hint)
            raise lacking from None
        raise
    if response.status == 401 and not response.redirected:
        for key, held in (found[name] for name in used):
            if held and held.issuer:  # revoked before its time: the next request renews it
                await home.people.secrets.expire(key, held)
    return response


async def _renewed(home: Home, workspace: Workspace, name: str, key: SecretKey) -> StoredSecret:
    oauth = workspace.settings.bound_secrets[name].oauth
    if oauth:
        held = await home.people.renewals.renew(key, await provider_of(home, workspace, name, oauth))
    else:
        held = await home.people.secrets.latest(key)
    if held and held.usable:
        return held
    if oauth and oauth.flow == "authorization_code":
        hint = f"The user can sign in with `tinsmith secret sign-in {workspace.id} {name}`."
        if held:
            raise Forbidden("sign_in_again", f"Your sign-in for {name} has ended.", hint)
        raise Forbidden("sign_in_required", f"You have not signed in for {name}.", hint)
    problem = "can no longer be used" if held else "is needed, and you have stored none"
    hint = f"The user can store one with `tinsmith secret set {workspace.id} {name}`, never in a message."
    raise Forbidden("own_secret_required", f"Your own value for {name} {problem}.", hint)


def _values(found: Holdings) -> dict[str, str | None]:
    return {name: held.value if held else None for name, (_, held) in found.items()}
