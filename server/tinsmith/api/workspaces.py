"""Routes for workspaces and their specs."""

from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import AnyHttpUrl, BaseModel

from tinsmith.api.paging import Page
from tinsmith.api.routing import BYTES, Limit, Offset, asker, link_next, new_router, read_body
from tinsmith.service import adding_specs, binding, deleting, specs, updating_specs, workspaces
from tinsmith.sources.finding import Found
from tinsmith.sources.openapi.parsing import MAX_BYTES
from tinsmith.workspace.workspaces import WorkspaceState

router = new_router("workspaces", "/workspaces")
Words = Annotated[str, Query(max_length=2000, description="Plain words, or an operation's id")]


class NewWorkspace(BaseModel):
    id: str
    allow: list[str] = []
    secrets: list[str] = []
    example: str | None = None


class Deletion(BaseModel):
    consequences: list[str]


class SecretNames(BaseModel):
    secrets: list[str]


class Fetching(BaseModel):
    header: str | None = None
    """As "NAME: VALUE". It is sent to the URL's host, and never stored."""


class NewApi(Fetching):
    url: AnyHttpUrl
    name: str | None = None
    replace: bool = False


def _text(url: AnyHttpUrl | None) -> str | None:
    return str(url) if url else None


@router.get("")
async def list_workspaces(
    request: Request, response: Response, limit: Limit = 1000, after: str = ""
) -> list[WorkspaceState]:
    page = await workspaces.list_workspaces(*asker(request), limit=limit, after=after)
    link_next(request, response, page, limit, after=page and page[-1].id)
    return page


@router.post("", status_code=201)
async def create_workspace(request: Request, body: NewWorkspace) -> WorkspaceState:
    """Each of `secrets` is bound to the hosts in `allow`, or as `NL_X=HOST` to one of them.

    With `example`, it starts as a copy of that one.
    """
    return await workspaces.create_workspace(*asker(request), body.id, body.allow, body.secrets, body.example)


@router.get("/{id}")
async def get_workspace(request: Request, id: str) -> WorkspaceState:
    return await workspaces.get_workspace(*asker(request), id)


@router.get("/{id}/deletion")
async def foresee_deletion(request: Request, id: str) -> Deletion:
    """What deleting the workspace would do, in sentences. It changes nothing."""
    return Deletion(consequences=await deleting.consequences(*asker(request), id))


@router.delete("/{id}", status_code=204)
async def delete_workspace(request: Request, id: str, confirm: str = "") -> None:
    """Delete it for good, with all but its audit. `confirm` must repeat its id."""
    await deleting.delete_workspace(*asker(request), id, confirm)


@router.post("/{id}/bindings")
async def bind_secrets(request: Request, id: str, body: SecretNames) -> dict[str, dict[str, str]]:
    """Also bind these secrets to the header or parameter that their hosts' specs name. Answers with those."""
    return await binding.bind_as_specs_say(*asker(request), id, body.secrets)


@router.get("/{id}/specs")
async def list_specs(request: Request, id: str, page: Page) -> list[specs.SpecSummary]:
    return page.of(await specs.list_specs(*asker(request), id))


@router.post("/{id}/specs", status_code=201, openapi_extra={"requestBody": BYTES})
async def add_spec(
    request: Request,
    id: str,
    file: str,
    name: str | None = None,
    url: AnyHttpUrl | None = None,
    source: AnyHttpUrl | None = None,
    replace: bool = False,
) -> adding_specs.AddedSpec:
    """Add the spec in the body, if it can be read. `file` is its name, and `url` where it came from.

    `source` is the URL that an update starts from.

    Another version of a spec that is there already is a 409, unless `replace` is true.
    """
    home, caller = asker(request)
    caller.require("admin")  # before a large body is read
    found = Found(file, await read_body(request, MAX_BYTES), _text(url), _text(source))
    return await adding_specs.add_spec(home, caller, id, found, name, replacing=replace)


@router.post("/{id}/apis", status_code=201)
async def add_api(request: Request, id: str, body: NewApi) -> adding_specs.AddedSpec:
    """Add the spec, GraphQL API or MCP server that a URL leads to. Its host must be allowed."""
    return await adding_specs.add_api(
        *asker(request), id, str(body.url), body.name, replacing=body.replace, header=body.header
    )


@router.post("/{id}/recorded-spec", status_code=201)
async def save_requests(request: Request, id: str, name: str = "recorded") -> adding_specs.AddedSpec:
    """Save as a spec the recorded requests that succeeded, and that no other spec describes."""
    return await updating_specs.save_requests(*asker(request), id, name)


@router.post("/{id}/specs/{name}/update")
async def update_spec(
    request: Request, id: str, name: str, body: Fetching | None = None
) -> updating_specs.UpdatedSpec:
    """Fetch a spec again, and give the diff and the drift."""
    return await updating_specs.update_spec(*asker(request), id, name, header=body.header if body else None)


@router.put("/{id}/specs/{name}", openapi_extra={"requestBody": BYTES})
async def update_spec_with_file(
    request: Request, id: str, name: str, file: str, url: AnyHttpUrl | None = None
) -> updating_specs.UpdatedSpec:
    """An update whose new version the caller has fetched, and sends as the body."""
    home, caller = asker(request)
    caller.require("admin")  # before a large body is read
    fetched = Found(file, await read_body(request, MAX_BYTES), _text(url))
    return await updating_specs.update_spec(home, caller, id, name, fetched)


@router.delete("/{id}/specs/{name}", status_code=204)
async def remove_spec(request: Request, id: str, name: str) -> None:
    """Remove its files and its `[apis]` settings. The history keeps the files, and releases their own."""
    await adding_specs.remove_spec(*asker(request), id, name)


@router.get("/{id}/specs/{name}/operations")
async def find_operations(
    request: Request,
    response: Response,
    id: str,
    name: str,
    q: Words = "",
    limit: Limit = 50,
    offset: Offset = 0,
) -> list[specs.OperationCard]:
    page = await specs.find_operations(*asker(request), id, name, q, limit=limit, offset=offset)
    link_next(request, response, page, limit, offset=offset + limit)
    return page


@router.get("/{id}/operations")
async def search_all_specs(
    request: Request, id: str, q: Words, limit: Limit = 10
) -> list[specs.OperationCard]:
    return await specs.find_operations(*asker(request), id, None, q, limit=limit)
