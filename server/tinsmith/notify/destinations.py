"""Where notices go, and one attempt to get one there. No error or audit row quotes a secret URL."""

import asyncio
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from tinsmith.egress.library_sockets import with_checked_addresses
from tinsmith.errors import Invalid, TinsmithError, Unavailable
from tinsmith.home import Home
from tinsmith.notify import signatures
from tinsmith.notify.shapes import Notice
from tinsmith.runs.own_requests import audit_own_request
from tinsmith.store.cipher import digest
from tinsmith.workspace.notify_settings import apprise_service, is_variable, is_web_address
from tinsmith.workspace.settings import Settings

if TYPE_CHECKING:
    import httpx

SEND_SECONDS = 15
_NOT_FOR_LOOPS = ("run_failed", "drift")


@dataclass(frozen=True, slots=True)
class Destination:
    written: str
    """As the settings have it: a URL, or the name of a variable."""
    of_loop: bool = False
    """A loop's own `notify`. Its web address always gets our JSON, and may hold a credential."""

    @property
    def id(self) -> str:
        return digest(self.written)[:12]

    @property
    def name(self) -> str:
        """What may be shown of it."""
        is_private = self.of_loop and not is_variable(self.written)
        return f"{self.written.partition(':')[0]}://{_host(self.written)}" if is_private else self.written


@dataclass(frozen=True, slots=True)
class Route:
    """A destination that has been looked up."""

    url: str
    service: str | None
    """Apprise's name for it. None is a plain webhook."""


def destinations_of(settings: Settings, notice: Notice) -> list[Destination]:
    found = [Destination(written) for written in dict.fromkeys(settings.notify)]
    own = settings.loop(notice.loop).notify if notice.loop and notice.event not in _NOT_FOR_LOOPS else None
    return [*found, Destination(own, of_loop=True)] if own and own not in settings.notify else found


async def route_to(home: Home, workspace_id: str, destination: Destination) -> Route:
    """Look a destination up, and send nothing. Raises TinsmithError if it cannot work."""
    url = destination.written
    is_servers = is_variable(url)
    if is_servers and not (url := home.config.environ.get(url, "").strip()):
        raise Invalid("not_set", f"{destination.name} is not set.", "Restart the server with it set.")
    is_ours = destination.of_loop and is_web_address(url)
    service = None if is_ours else await asyncio.to_thread(apprise_service, url)
    if service is None:
        if not is_web_address(url):
            message = f"{destination.name} is neither a web address nor a URL that Apprise can use."
            raise Invalid("bad_url", message, "Look up the service's form in Apprise's documentation.")
        signatures.secret_of(home, workspace_id)
    if service is None or not is_servers:
        _client(home, workspace_id, destination, url if service is None else f"https://{_host(url)}")
    return Route(url, None if service is None else str(service.service_name))


async def deliver(home: Home, destination: Destination, notice: Notice) -> None:
    """Send a notice once.

    Raises TinsmithError unless it was taken. Either way it leaves a row in the audit.
    """
    link = (home.config.public_url or await asyncio.to_thread(home.config.server_url) or "") + notice.link
    notice = notice.model_copy(update={"link": link, "text": f"{notice.text}\n{link}"})
    route = status = None
    failure: TinsmithError | None = None
    try:
        async with asyncio.timeout(SEND_SECONDS):
            route = await route_to(home, notice.workspace, destination)
            if route.service:
                await _through_apprise(home, route, notice)
            else:
                status = await _post(home, destination, route.url, notice)
    except TimeoutError:
        failure = Unavailable("timeout", f"{destination.name} gave no answer in {SEND_SECONDS} s.")
    except TinsmithError as error:
        failure = error
    if status and not 200 <= status < 300:
        failure = Unavailable("refused", f"{destination.name} answered {status}.")
    _audit(home, destination, route, notice, status, failure.code if failure and not status else None)
    if failure:
        raise failure


async def probe(home: Home, workspace_id: str, destination: Destination) -> bool:
    """Try a destination without sending a notice, and say whether it could be contacted at all.

    Raises TinsmithError if it cannot work.
    """
    route = await route_to(home, workspace_id, destination)
    address = urlsplit(route.url.partition("?")[0])

    def answers() -> bool:
        with suppress(OSError), socket.create_connection((address.hostname, address.port or 0), SEND_SECONDS):
            return True
        return False

    try:
        async with asyncio.timeout(SEND_SECONDS):
            if route.service is None:
                await _client(home, workspace_id, destination, route.url).head(route.url)
            elif re.search(r":\d+$", address.netloc):  # without a port, its "host" may be a token
                if not await _connecting(home, route, answers):
                    raise ConnectionError
            else:
                return False
    except (OSError, ValueError):
        raise Unavailable("no_answer", f"Nothing answers at {destination.name}.") from None
    return True


def _client(home: Home, workspace_id: str, destination: Destination, url: str) -> "httpx.AsyncClient":
    """An HTTP client for a destination.

    TINSMITH_ALLOW bounds a URL in the settings, but not one in a variable, which the server's operator set.
    """
    import httpx

    settings = home.workspaces.settings(workspace_id)
    try:
        return home.gate.client_for(
            str(httpx.URL(url)), settings, bounded=not is_variable(destination.written)
        )
    except (Invalid, ValueError, httpx.InvalidURL):
        raise Invalid("bad_url", f"{destination.name} is not a URL that can be reached.") from None
    except TinsmithError as error:
        message = f"{destination.name} is outside the server's TINSMITH_ALLOW."
        raise Invalid(error.code, message, "Put the URL in a HOOK_* variable, and name that.") from None


async def _post(home: Home, destination: Destination, url: str, notice: Notice) -> int:
    body = notice.model_dump_json().encode()
    signed = signatures.headers_for(signatures.secret_of(home, notice.workspace), notice.id, body)
    client = _client(home, notice.workspace, destination, url)
    response = await client.post(url, content=body, headers={"content-type": "application/json", **signed})
    return response.status_code


async def _through_apprise(home: Home, route: Route, notice: Notice) -> None:
    def send() -> bool:
        from apprise import Apprise, NotifyFormat

        title = f"Tinsmith: {notice.event.replace('_', ' ')} in {notice.workspace}"
        sender = Apprise(apprise_service(route.url))
        return bool(sender.notify(notice.text, title, body_format=NotifyFormat.TEXT))

    if not await _connecting(home, route, send):
        hint = "`apprise -vv -b test URL` shows the service's answer."
        raise Unavailable("not_sent", f"{route.service} could not be reached, or refused the notice.", hint)


async def _connecting(home: Home, route: Route, work: Callable[[], bool]) -> bool:
    """Do blocking work in a thread, with its connections held to the gate's rules for addresses."""
    host = re.sub(r"^\[|\]?(:\d+)?$", "", _host(route.url).lower())
    return await asyncio.to_thread(with_checked_addresses, work, host, home.gate.own_ports)


def _audit(
    home: Home,
    destination: Destination,
    route: Route | None,
    notice: Notice,
    status: int | None,
    error: str | None,
) -> None:
    # Where other URLs have a host, Apprise's may have a token.
    host = "" if route is None else (route.service or _host(route.url)).lower()
    audit_own_request(
        home.database,
        run=notice.run or "",
        workspace=notice.workspace,
        caller=notice.who,
        tool="notify",
        url=destination.name,
        host=host,
        operation=notice.event,
        decision="notice",
        status=status,
        error=error,
    )


def _host(url: str) -> str:
    return url.partition("://")[2].partition("/")[0].partition("?")[0].rpartition("@")[2]
