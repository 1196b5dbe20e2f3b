"""The way out. Every request that code makes passes here, and nothing else holds a secret's value."""

import re
import string
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote
from weakref import WeakKeyDictionary, WeakValueDictionary

from aiohttp.abc import AbstractResolver
from cachetools import FIFOCache, LRUCache
from yarl import URL

from tinsmith.egress.attempt import RequestAttempt
from tinsmith.egress.bindings import SecretBindings, basic_login
from tinsmith.egress.exchange import Exchange
from tinsmith.egress.issued import IssuedCredentials
from tinsmith.egress.issued_store import IssuedStore
from tinsmith.egress.outgoing import Outgoing, header, prepare
from tinsmith.egress.policy import Policy, parse_rules
from tinsmith.egress.request_context import RequestContext, Traffic
from tinsmith.egress.scope import Scope
from tinsmith.egress.scrub import PLACEHOLDER, Scrubber, placeholder
from tinsmith.egress.signing.signer import Signer
from tinsmith.egress.target import parse_target
from tinsmith.egress.tracked_request import TrackedRequest
from tinsmith.egress.transport import Transport
from tinsmith.errors import Invalid, TinsmithError, Unavailable
from tinsmith.net.pacing import Pacer
from tinsmith.runs.call import Call, Halted
from tinsmith.runs.events import Requested
from tinsmith.runs.tape import Tape
from tinsmith.workspace.settings import SETTINGS_FILE, Settings
from tinsmith_sandbox import Request, Response

if TYPE_CHECKING:
    import httpx

__all__ = ["Gate", "Scope", "placeholders_in"]

MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)


class Gate:
    def __init__(
        self,
        environ: Mapping[str, str],
        pacer: Pacer | None = None,
        *,
        resolver: AbstractResolver | None = None,
    ) -> None:
        self.own_ports: set[int] = set()
        """The ports that the server listens on, which no request may reach."""
        ceiling = [text for text in environ.get("TINSMITH_ALLOW", "").split(",") if text.strip()]
        self._ceiling = parse_rules(ceiling, "TINSMITH_ALLOW") or None
        self._values = {
            name: value
            for name, value in environ.items()
            if name.startswith("NL_") and PLACEHOLDER.fullmatch(placeholder(name))
        }
        self._transport = Transport(environ, self.own_ports, resolver)
        self._pacer = pacer or Pacer()
        self._signer = Signer(self._transport)
        self._policies: FIFOCache[Hashable, Policy] = FIFOCache(256)
        self._known_bindings: FIFOCache[Hashable, SecretBindings] = FIFOCache(1024)
        self._issued: WeakValueDictionary[tuple[str, str], IssuedCredentials] = WeakValueDictionary()
        self._issued_in_use: LRUCache[IssuedCredentials, None] = LRUCache(10_000)
        """Keeps alive the sessions that hold a credential. The others last only as long as a request."""
        self._issued_store = IssuedStore()
        self._traffic: WeakKeyDictionary[Tape, Traffic] = WeakKeyDictionary()

    async def close(self) -> None:
        await self._transport.close()

    def env(self, scope: Scope, call: Call | None = None) -> Mapping[str, str]:
        """The `NL_*` that code sees. Given its call, they stay the same when it resumes."""
        env = self._bindings(scope).env
        if call is None or not env:
            return env
        # "Always" may mark a variable plain while the call waits, and the code would then go another way.
        hidden = call.tape.constant("hidden", lambda: " ".join(n for n in env if env[n] == placeholder(n)))
        return {**env, **{name: placeholder(name) for name in hidden.split()}}

    def hosts(self, settings: Settings) -> list[str]:
        return list(dict.fromkeys(rule.listing for rule in self.policy(settings).listed))

    def check(self, settings: Settings) -> None:
        """Raises Invalid for settings that would not do what they say."""
        self.policy(settings)
        self._bindings(Scope("", "", settings)).check(settings.secrets)
        for name, host in settings.hosts.items():
            paths = [path for path in (host.client_cert, host.client_key) if path]
            if paths and not (host.client_cert and all(Path(p).expanduser().is_absolute() for p in paths)):
                message = f"{SETTINGS_FILE}: hosts.{name}: client_cert and client_key must be absolute paths."
                raise Invalid(
                    "bad_settings", message, "Keep them outside the workspace, which the agent reads."
                )

    def scrub(self, scope: Scope, text: str) -> str:
        return self.scrubber(scope).scrub_text(text)

    def scrubber(self, scope: Scope) -> Scrubber:
        return self.issued(scope).scrubber(self._bindings(scope).scrubber)

    def issued(self, scope: Scope) -> IssuedCredentials:
        issued = self._issued.get(owner := (scope.workspace, scope.session))
        if issued is None:
            issued = self._issued[owner] = IssuedCredentials()
        return issued

    def file_scrubber(self, scope: Scope) -> Scrubber:
        """The scrubber for files. It omits issued values, so a file reads the same in each conversation."""
        return self._bindings(scope).scrubber

    def client(self, settings: Settings) -> "httpx.AsyncClient":
        """An HTTP client for the server's own requests. It raises TinsmithError, and need not be closed."""
        return self._client(self.policy(settings))

    def client_for(self, url: str, settings: Settings, *, bounded: bool) -> "httpx.AsyncClient":
        """The same, for one host that `allow` need not list. If `bounded`, TINSMITH_ALLOW must list it."""
        target = parse_target(str(URL(url).with_user(None)))
        hosts = {name: host.model_copy(update={"send_to": None}) for name, host in settings.hosts.items()}
        policy = Policy(Settings(allow=(target.listing,), hosts=hosts), self._ceiling if bounded else None)
        policy.admit(target)
        return self._client(policy)

    def _client(self, policy: Policy) -> "httpx.AsyncClient":
        from tinsmith.egress.client import guarded_client  # httpx is slow to import

        return guarded_client(self._transport, policy)

    async def fetch(self, request: Request, scope: Scope, call: Call) -> Response:
        """Raises TinsmithError, which code may catch, or Suspended or Halted, which end the call."""
        context = self._context(scope, call)
        outgoing = _prepare(request, context)
        if not call.tape.sealed:
            named = {name for name in placeholders_in(request) if not name.startswith("NL_")}
            await self._issued_store.restore(call.log.run_store, scope, context.issued, named)
        written: Exchange | None = None
        for redirects in range(MAX_REDIRECTS + 1):
            await _require_audit(call)
            try:
                tracked = TrackedRequest(outgoing, context)
                exchange = await _answer(tracked, context)
                written = exchange if exchange.write and not exchange.rehearsed else written
                location = exchange.status in _REDIRECTS and header(exchange.headers, "location")
                if not location or request.redirect == "manual":
                    status, headers, body = exchange.status, exchange.headers, exchange.body
                    return Response(
                        status, exchange.url, headers, body, tracked.rest, redirects > 0, exchange.time
                    )
                if tracked.rest:
                    await tracked.rest.aclose()
                _require_following(tracked.request, request.redirect, redirects)
                outgoing = outgoing.redirected(exchange.status, location, context.policy.send_to.target)
            except TinsmithError as error:
                raise _after(written, error) from None
            finally:
                if context.issued.credentials:
                    self._issued_in_use[context.issued] = None
        raise AssertionError("the last redirect is refused")

    def finish(self, call: Call) -> None:
        """Adds the notes that are known only when a call has ended."""
        if traffic := self._traffic.pop(call.tape, None):
            traffic.observer.finish(call)

    def _context(self, scope: Scope, call: Call) -> RequestContext:
        traffic = self._traffic.get(call.tape)
        if traffic is None:
            traffic = self._traffic[call.tape] = Traffic()
        policy, bindings, issued = self.policy(scope.settings), self._bindings(scope), self.issued(scope)
        return RequestContext(
            self._transport, self._pacer, self._signer, policy, bindings, issued, scope, call, traffic
        )

    def policy(self, settings: Settings) -> Policy:
        if (key := (settings.as_json, settings.served)) not in self._policies:
            self._policies[key] = Policy(settings, self._ceiling)
        return self._policies[key]

    def _bindings(self, scope: Scope) -> SecretBindings:
        if (key := (scope.settings.as_json, *scope.values.items())) not in self._known_bindings:
            self._known_bindings[key] = SecretBindings(scope.settings, self._values, scope.values)
        return self._known_bindings[key]


def placeholders_in(request: Request) -> set[str]:
    """The names of the secrets and issued credentials that it uses."""
    texts = [request.url, *(basic_login(text) or text for _, text in request.headers)]
    if b".hidden" in request.body:
        texts.append(request.body.decode("latin-1"))
    return {name for text in texts for name in PLACEHOLDER.findall(text)}


async def _require_audit(call: Call) -> None:
    """Halt the call while audit rows cannot be stored. Code that could catch this would fill memory."""
    try:
        await call.log.run_store.database.require_writable()
    except TinsmithError as outage:
        raise Halted(outage) from outage


def _prepare(request: Request, context: RequestContext) -> Outgoing:
    url, headers, body = context.bindings.disguise(request.url, request.headers, request.body)
    try:
        return prepare(request.method, url, headers, body)
    except TinsmithError as error:
        # A password before the host is as secret as any other.
        method, shown = request.method[:20], re.sub(r"//[^/?#]*@", "//", url)[:2000]
        shown = quote(shown, safe=string.punctuation, errors="replace")
        row = Requested(
            method=quote(method, errors="replace"), url=shown, host="", decision="refused", error=error.code
        )
        if not context.call.tape.sealed:
            context.count(lambda: row)
            context.call.audit(row)
        context.traffic.observer.failed(shown, f"{row.method} {shown[:300]}", f"failed: {error.message}")
        raise


async def _answer(tracked: TrackedRequest, context: RequestContext) -> Exchange:
    observer, request = context.traffic.observer, tracked.request
    try:
        exchange = await RequestAttempt(tracked, context).take()
        if exchange.failure:
            raise TinsmithError(**exchange.failure)
    except TinsmithError as error:
        observer.failed(
            tracked.key, f"{request.method} {request.target.url[:300]}", f"failed: {error.message}"
        )
        raise
    observer.saw(request, exchange, context.call, context.scope.catalog)
    return exchange


def _require_following(request: Outgoing, mode: str, followed: int) -> None:
    if mode == "error":
        raise Unavailable("redirected", f'{request.target.url[:300]} redirects, and `redirect` is "error".')
    if followed == MAX_REDIRECTS:
        raise Unavailable(
            "too_many_redirects", f"The request was redirected more than {MAX_REDIRECTS} times."
        )


def _after(written: Exchange | None, error: TinsmithError) -> TinsmithError:
    """The error, saying first that the write before the redirect was sent, so it does not seem failed."""
    if written is None:
        return error
    done = f"{written.method} {written.url[:300]} was sent and answered {written.status}, a redirect."
    return TinsmithError(error.code, f"{done} {error.message}", error.hint)
