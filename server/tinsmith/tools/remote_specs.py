"""Descriptions that an API gives of itself. They are asked for through the gate, with the caller's secrets.

An API's list of its operations is kept as a file of the draft, so that a release pins it like any spec.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from cachetools import TTLCache

from tinsmith.egress.gate import Scope
from tinsmith.egress.moves import sent_elsewhere
from tinsmith.egress.outgoing import media_type
from tinsmith.egress.scrub import MIN_SECRET_LENGTH, placeholder
from tinsmith.egress.target import parse_target
from tinsmith.errors import Invalid, TinsmithError, Unavailable
from tinsmith.files.folder import Folder
from tinsmith.home import Home
from tinsmith.people.values import fetch_as_caller, own_values
from tinsmith.runs.call import Call, Halted
from tinsmith.runs.events import Requested
from tinsmith.runs.log import RunLog
from tinsmith.runs.shapes import Run
from tinsmith.runs.tape import Tape
from tinsmith.sources.asking import ask_for_description, ask_for_listing
from tinsmith.sources.endpoint import BEARER, ApiRequest
from tinsmith.sources.finding import Found, find_description, parse_header, same_origin
from tinsmith.sources.messages import Message, WholeResponse
from tinsmith.sources.openapi.parsing import MAX_BYTES, too_large
from tinsmith.sources.openapi.spec import Spec
from tinsmith.sources.urls import require_no_token
from tinsmith.tools.api_credentials import Credential, choose_credentials, secrets_for, with_credentials
from tinsmith.workspace.catalog import Catalog
from tinsmith.workspace.settings import Secret
from tinsmith.workspace.spec_cache import unraised
from tinsmith.workspace.workspaces import ID, Workspace
from tinsmith_sandbox import HostError, Request

ASKING_SECONDS = 30
_RETRY_SECONDS = 10
_GIVEN = "NL_GIVEN_HEADER"
_failures: TTLCache[tuple[object, ...], TinsmithError] = TTLCache(1000, _RETRY_SECONDS)
"""Recent failures to list a server's tools, so that a run does not wait for a dead server at every step."""


class _CallOutsideRuns(Call):
    def audit(self, request: Requested) -> None:
        request.tool = self.tool
        self.log.audit(request)


@dataclass(frozen=True)
class _GivenHeader:
    """The header of `spec add --header`.

    It is bound as a secret for these requests, so it is never stored.
    """

    url: str
    name: str
    scheme: str
    value: str = field(repr=False)

    @classmethod
    def of(cls, url: str, line: str) -> "_GivenHeader":
        name, text = parse_header(line)
        scheme, _, value = text.partition(" ")
        scheme, value = (scheme, value.strip()) if scheme.isalpha() and value else ("", text)
        if len(value) < MIN_SECRET_LENGTH:
            message = f"The header's value is under {MIN_SECRET_LENGTH} characters, so it cannot be scrubbed."
            raise Invalid("secret_too_short", message, "Use `tinsmith spec add --header`.")
        return cls(url, name.lower(), scheme, value)

    @property
    def credential(self) -> Credential:
        return "header", self.name, f"{self.scheme} {placeholder(_GIVEN)}".lstrip()

    def bound_in(self, scope: Scope) -> Scope:
        host = sent_elsewhere(scope.settings).target(parse_target(self.url)).listing
        secrets = {**scope.settings.secrets, _GIVEN: Secret(hosts=(host,), header=self.name)}
        settings = scope.settings.model_copy(update={"secrets": secrets})
        return replace(scope, settings=settings, values={**scope.values, _GIVEN: self.value})


def through_gate(
    home: Home, workspace: Workspace, caller: str, name: str, header: _GivenHeader | None = None
) -> Callable[[Spec | None, Message], Awaitable[WholeResponse]]:
    """A function that sends a message through the gate. `name` is the API's, which may choose the secret."""

    async def ask(spec: Spec | None, message: Message) -> WholeResponse:
        settings, (server, _, query) = workspace.settings, message.url.partition("?")
        headers = {"accept": "application/json", "content-type": message.media_type} if spec else {}
        send_to = sent_elsewhere(settings)
        bound = secrets_for(settings, name, send_to.target(parse_target(server)))
        given = header if header and same_origin(server, header.url) else None
        credentials = [given.credential] if given else choose_credentials(bound, name, [[BEARER]])
        built = with_credentials(
            ApiRequest(message.method, server, "", query, headers, message.body), credentials
        )
        request = Request(
            message.method, built.url, list(built.headers.items()), built.body, "follow" if spec else "manual"
        )
        values = await own_values(home, workspace, caller)
        scope = Scope(
            workspace.id,
            f"describing for {caller}",
            settings,
            Catalog({name: spec} if spec else {}, {}, {}).with_aliases(send_to.reversed().urls),
            values,
            "refuse",
        )
        log = RunLog(home.run_store, Run(kind="tool", workspace=workspace.id, caller=caller))
        try:
            async with asyncio.timeout(ASKING_SECONDS):
                call = _CallOutsideRuns(log, "description", "spec add", Tape())
                response = await (
                    home.gate.fetch(request, given.bound_in(scope), call)
                    if given
                    else fetch_as_caller(home, workspace, request, scope, call)
                )
                content = bytearray(response.body)
                if response.rest:
                    async with aclosing(response.rest):
                        if not spec and media_type(response.headers) == "text/event-stream":
                            return response.status, response.headers, b""
                        async for chunk in response.rest:
                            content += chunk
                            if len(content) > MAX_BYTES:
                                raise too_large(server)
        except (TimeoutError, HostError, Halted):
            message_ = f"{parse_target(server).authority} gave no whole answer in {ASKING_SECONDS} s."
            raise Unavailable("no_answer", message_, "Try again later.") from None
        return response.status, response.headers, bytes(content)

    return ask


async def find_through_gate(
    home: Home, workspace: Workspace, caller: str, name: str, url: str, header: str | None = None
) -> Found:
    """The description that a URL leads to. Each request needs a rule that allows it.

    `header`, as "NAME: VALUE", goes to the URL's host in place of the bound secret.
    """
    require_no_token(url)
    given = _GivenHeader.of(url, header) if header else None
    ask, loop = through_gate(home, workspace, caller, name, given), asyncio.get_running_loop()
    parse_target(url)  # it says what is wrong with one

    async def get(target: str) -> WholeResponse:
        return await ask(None, Message("GET", target))

    return await asyncio.to_thread(
        find_description,
        url,
        lambda target: asyncio.run_coroutine_threadsafe(get(target), loop).result(),
        lambda target: asyncio.run_coroutine_threadsafe(ask_for_description(target, ask), loop).result(),
    )


async def catalog_with_servers(home: Home, workspace: Workspace, caller: str) -> Catalog:
    """A draft's, once each API that only the settings name has listed its operations."""
    catalog, folder = await home.workspaces.catalog(workspace), workspace.files.bottom
    servers = {name: url for name, url in workspace.settings.listing_urls.items() if ID.fullmatch(name)}
    if not isinstance(folder, Folder) or not servers.keys() - catalog.locations.keys():
        return catalog
    errors: dict[str, TinsmithError] = {}
    async with home.lock("specs", workspace.id):
        for name in sorted(servers.keys() - (await home.workspaces.catalog(workspace)).locations.keys()):
            key = folder.root, name, caller, workspace.settings.as_json
            try:
                if key not in _failures:
                    home.workspaces.require_own(workspace.id)
                    ask = through_gate(home, workspace, caller, name)
                    suffix, content = await ask_for_listing(servers[name], ask)
                    folder.write(f"specs/{name}{suffix}", content)
            except TinsmithError as error:
                _failures[key] = unraised(error)
            errors |= {name: failure} if (failure := _failures.get(key)) else {}
    catalog = await home.workspaces.catalog(workspace)
    return Catalog(catalog.specs, catalog.errors | errors, catalog.sources) if errors else catalog
