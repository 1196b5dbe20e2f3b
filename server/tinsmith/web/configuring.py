"""The buttons and forms that change a workspace's settings."""

from fastapi import Request
from pydantic import AnyHttpUrl, BaseModel

from tinsmith.api.routing import asker
from tinsmith.service import configuring
from tinsmith.web.pages import action_router

actions = action_router("/ui/w/{ref}")


class Change(BaseModel, extra="forbid"):
    version: str
    """Of the setting as the form showed it."""


class Models(Change):
    model: str = ""


class HostMapping(Change):
    host: str
    send_to: str | None = None


class BaseUrl(Change):
    url: AnyHttpUrl | None = None


class SignIn(Change, extra="allow"):
    """Its other fields are the scheme's settings."""

    scheme: str


@actions.put("/sharing", status_code=204)
async def share_tools(request: Request, ref: str) -> None:
    configuring.share_tools(*asker(request), ref, True)


@actions.delete("/sharing", status_code=204)
async def stop_sharing(request: Request, ref: str) -> None:
    configuring.share_tools(*asker(request), ref, False)


@actions.put("/model", status_code=204)
async def choose_models(request: Request, ref: str, body: Models) -> None:
    configuring.choose_models(*asker(request), ref, body.model.replace(",", " ").split(), body.version)


@actions.delete("/grants", status_code=204)
async def remove_rule(
    request: Request, ref: str, rule: str, tool: str | None = None, read: bool = False
) -> None:
    configuring.remove_rule(*asker(request), ref, rule, tool=tool, read=read)


@actions.put("/mappings", status_code=204)
async def map_host(request: Request, ref: str, body: HostMapping) -> None:
    configuring.map_host(*asker(request), ref, body.host, body.send_to, body.version)


@actions.put("/apis/{name}/url", status_code=204)
async def set_base_url(request: Request, ref: str, name: str, body: BaseUrl) -> None:
    configuring.set_base_url(*asker(request), ref, name, str(body.url) if body.url else None, body.version)


@actions.put("/bindings/{name}", status_code=204)
async def change_secret(request: Request, ref: str, name: str, body: SignIn) -> None:
    configuring.change_secret(*asker(request), ref, name, body.scheme, body.model_extra or {}, body.version)


@actions.delete("/bindings/{name}", status_code=204)
async def unbind_secret(request: Request, ref: str, name: str) -> None:
    await configuring.unbind_secret(*asker(request), ref, name)
