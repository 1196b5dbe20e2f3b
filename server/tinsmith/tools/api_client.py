"""The host's half of `api`. It builds requests, which runner/api.js then sends with `fetch`.

So the gate, the tape, the audit and recordings see ordinary requests, and know nothing of `api`.
"""

import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, Literal, Protocol
from urllib.parse import parse_qsl, quote, urlsplit

import orjson
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from tinsmith.egress.scrub import PLACEHOLDER
from tinsmith.egress.target import Target, parse_target
from tinsmith.errors import Invalid, NotFound
from tinsmith.sources.endpoint import ApiRequest, Endpoint, Upload
from tinsmith.sources.paging.listing import Listing
from tinsmith.sources.paging.pages import PageRequest
from tinsmith.tools.api_credentials import (
    Credential,
    choose_credentials,
    secrets_for,
    server_with_secret,
    with_credentials,
)
from tinsmith.tools.context import Context
from tinsmith.tools.operation_search import described, questions_in, search_each
from tinsmith.workspace.catalog import Catalog
from tinsmith.workspace.settings import SETTINGS_FILE, Secret

MAX_OPEN_LISTINGS = 5000
_UPLOAD = "\0upload"
Answer = tuple[Any, bytes]


class _NamesQuestion(BaseModel):
    action: Literal["names"]
    spec: str | None = None


class _FindQuestion(BaseModel):
    action: Literal["find"]
    query: str


class _CallQuestion(BaseModel):
    """A question about one call of an operation. Its bytes are the arguments as JSON, then each upload."""

    action: Literal["request", "list", "advise", "unwrap"]
    spec: str
    operation: str
    uploads: list[tuple[int, str, str]] = []
    """The size, name and media type of each upload."""
    status: int = 0
    answer_size: int = 0
    """For `unwrap`, the size of the API's answer, which follows the arguments in the bytes."""


class _PageQuestion(BaseModel):
    """One page of a list, which the code has fetched. Its bytes are the response's body, in UTF-8."""

    action: Literal["page"]
    listing: int
    url: str
    status: int
    headers: list[tuple[str, str]]
    last: bool
    """Whether it is the last of the pages that were asked for together."""


_Question = _NamesQuestion | _FindQuestion | _CallQuestion | _PageQuestion
_QUESTION: TypeAdapter[_Question] = TypeAdapter(Annotated[_Question, Field(discriminator="action")])


@dataclass(frozen=True)
class _OpenCall:
    spec: str
    endpoint: Endpoint
    arguments: list[Any]


class RecordedAddress(Protocol):
    method: str
    url: str
    spec: str | None
    operation: str | None


class ApiClient:
    """Answers the questions that `api` asks the host during one tool call."""

    def __init__(self, context: Context, catalog: Callable[[], Awaitable[Catalog]]) -> None:
        self._context = context
        self._catalog = catalog
        self.recorded: Sequence[RecordedAddress] | None = None
        """In a replay, the requests that its recording holds."""
        self._listings: dict[int, tuple[_OpenCall, Listing]] = {}
        self._listings_opened = 0

    async def answer(self, asked: dict[str, Any], content: bytes) -> Answer:
        try:
            question = _QUESTION.validate_python(asked)
        except ValidationError:
            raise Invalid("bad_arguments", "That is not a call of `api`.") from None
        if isinstance(question, _PageQuestion):
            return self._read_page(question, content)
        catalog = await self._catalog()
        if isinstance(question, _NamesQuestion):
            return catalog.code_names(question.spec), b""
        if isinstance(question, _FindQuestion):
            return described(catalog, search_each(catalog, questions_in(question.query))), b""
        spec = catalog.spec_in_code(question.spec)
        endpoint = catalog.endpoint(spec, question.operation)
        end = len(content) - question.answer_size
        endpoint = endpoint.listing() if question.action == "list" else endpoint
        call = _OpenCall(spec, endpoint, _arguments(content[:end], question.uploads))
        if question.action == "unwrap":
            return asdict(endpoint.unwrap(call.arguments, _document(content[end:]))), b""
        if question.action == "advise":
            return self._advise(call, question.status), b""
        if question.action == "request":
            return self._requests(call, [PageRequest()])
        return self._open_listing(call)

    def _requests(self, call: _OpenCall, steps: list[PageRequest], **others: Any) -> Answer:
        """The answer that has the code send a request for each step. Its bytes are their bodies, in order."""
        requests = [self._request(call, step) for step in steps]
        heads = [
            [
                each.method,
                each.url,
                list(each.headers.items()),
                len(each.body),
                each.expects_json,
                each.enveloped,
            ]
            for each in requests
        ]
        return {"requests": heads, **others}, b"".join(each.body for each in requests)

    def _request(self, call: _OpenCall, step: PageRequest) -> ApiRequest:
        request = call.endpoint.request(call.arguments, step.parameters)
        for doubt in request.doubts:
            self._context.call.note("spec_advice", doubt)
        request = replace(request, headers={**request.headers, **step.headers})
        if self.recorded is not None:
            return _as_recorded(_linked(request, step), call, self.recorded)
        if "://" not in request.server:
            message = f"{call.endpoint.name} has no host to call."
            raise Invalid("no_base_url", message, call.endpoint.server_advice)
        # Settings may change while a call waits for a person. It must then make the same requests again.
        constant = self._context.call.tape.constant
        secrets = self._secrets(call, request.server)
        server = server_with_secret(request, secrets)
        request = replace(request, server=constant(f"server of {call.endpoint.name}", lambda: server))
        request = _linked(request, step)
        key = f"credentials of {call.endpoint.name} at {request.server}"
        credentials = constant(key, lambda: json.dumps(self._credentials(call, request.server)))
        return with_credentials(request, json.loads(credentials))

    def _secrets(self, call: _OpenCall, server: str) -> dict[str, Secret]:
        return secrets_for(self._context.workspace.settings, call.spec, self._destination(server))

    def _destination(self, server: str) -> Target:
        return self._context.home.gate.policy(self._context.workspace.settings).send_to.target(
            parse_target(server)
        )

    def _credentials(self, call: _OpenCall, server: str) -> list[Credential]:
        secrets = self._secrets(call, server)
        return choose_credentials(secrets, call.spec, call.endpoint.credential_places)

    def _advise(self, call: _OpenCall, status: int) -> str:
        request = self._request(call, PageRequest())
        advice = [*request.doubts, *call.endpoint.advise(request, status)]
        if status in (401, 403) and self.recorded is None:
            target = self._destination(request.server)
            if not self._secrets(call, request.server):
                binding = f'NL_NAME = ["{target.authority}"] under [secrets] in {SETTINGS_FILE}'
                advice.insert(0, f"No secret is bound to this host. The user can bind one, with {binding}.")
        return " ".join(advice)

    def _open_listing(self, call: _OpenCall) -> Answer:
        if len(self._listings) >= MAX_OPEN_LISTINGS:
            raise Invalid("too_large", f"At most {MAX_OPEN_LISTINGS:,} lists can be read at once.")
        listing = Listing(call.endpoint.paging_facts(call.arguments), compares_pages=self.recorded is None)
        answer = self._requests(call, listing.steps(), listing=self._listings_opened)
        self._listings[self._listings_opened] = call, listing
        self._listings_opened += 1
        return answer

    def _read_page(self, question: _PageQuestion, content: bytes) -> Answer:
        """Tell the code where a page's items are, which fields led to the next page, and what to fetch."""
        if question.listing not in self._listings:
            raise Invalid("bad_arguments", "That list is not being read.")
        call, listing = self._listings.pop(question.listing)
        if question.status >= 300:
            steps, found = listing.steps() if listing.retry(question.status) else [], {}
        else:
            document = _document(content)
            inside = call.endpoint.unwrap(call.arguments, document)
            if inside.failure:
                return asdict(inside), b""
            page = listing.read(question.url, question.headers, _value_at(document, inside.path))
            steps = listing.steps() if question.last else []
            found = {
                "items": None if page.items_path is None else (*inside.path, *page.items_path),
                "read": [(*inside.path, *path) for path in page.paths_read],
                "each": inside.each,
            }
        if steps or (found and not question.last):
            self._listings[question.listing] = call, listing
        return self._requests(call, steps, **found)


def _arguments(content: bytes, uploads: list[tuple[int, str, str]]) -> list[Any]:
    """Parse a call's arguments, with its uploads in their places. `json` keeps long integers exact."""
    end = at = len(content) - sum(size for size, _, _ in uploads)
    files = [Upload(content[at : (at := at + size)], name, kind) for size, name, kind in uploads]
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        hook = (lambda node: files[node[_UPLOAD]] if _UPLOAD in node else node) if files else None
        return list(json.loads(content[:end], object_hook=hook))
    raise Invalid("bad_arguments", "The arguments cannot be read as JSON.", "They may be nested too deeply.")


def _document(content: bytes) -> Any:
    try:
        return orjson.loads(content) if content.strip() else None
    except orjson.JSONDecodeError:
        raise Invalid("not_a_list", "The response is not JSON, so .all cannot read it.") from None


def _value_at(value: Any, path: Sequence[str | int]) -> Any:
    for step in path:
        value = None if value is None else value.get(step) if isinstance(value, dict) else value[step]
    return value


def _linked(request: ApiRequest, step: PageRequest) -> ApiRequest:
    """The request for the page that a link names, if the step has one."""
    if not step.url:
        return request
    link = urlsplit(step.url)
    turned = {quote(name, safe=""): quote(str(value), safe="") for name, value in step.parameters.items()}
    pairs = [pair for pair in link.query.split("&") if pair and pair.partition("=")[0] not in turned]
    query = "&".join([*pairs, *map("=".join, turned.items())])
    # A server behind a proxy often names itself wrongly. A link to this same listing keeps to our address.
    if request.path.strip("/") and link.path.endswith(request.path):
        return replace(request, query=query)
    return replace(request, server=f"{link.scheme}://{link.netloc}", path=link.path, query=query)


def _as_recorded(request: ApiRequest, call: _OpenCall, recorded: Sequence[RecordedAddress]) -> ApiRequest:
    """The request with the server and credentials that it had when it was recorded.

    Today's settings may differ.
    """
    path = parse_target(f"http://localhost{request.path}").path if request.path else ""
    for each in sorted(recorded, key=lambda each: each.spec != call.spec):
        address, _, query = each.url.partition("?")
        server = address.removesuffix(path)
        # `/owners/1/pets` also ends in `/pets`.
        is_same = each.operation in (None, call.endpoint.id) or _path_of(server) == _path_of(request.server)
        if each.method == request.method and address.endswith(path) and is_same:
            keys = [("query", name, text) for name, text in parse_qsl(query) if PLACEHOLDER.fullmatch(text)]
            return with_credentials(replace(request, server=server), keys)
    if "://" not in request.server:
        raise NotFound("not_recorded", f"This call of {call.endpoint.name} was never recorded.")
    return request


def _path_of(url: str) -> str:
    return urlsplit(url).path
