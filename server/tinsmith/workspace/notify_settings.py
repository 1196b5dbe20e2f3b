"""What `notify` may name. The agent reads the settings, so a URL with a credential has no place in them."""

import logging
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

if TYPE_CHECKING:
    from apprise import NotifyBase

# The prefix keeps settings from naming a model's key or the server's own.
HOOK_VARIABLE = r"HOOK_[A-Za-z0-9_]+"
_SECRET_PARAMETER = re.compile(r"key|token|secret|pass|sig|auth|code", re.IGNORECASE)
_RANDOM = re.compile(r"(?=[a-z]*[0-9])[a-z0-9]{16}|[a-z]{24}|[0-9a-f]{8}(-[0-9a-f]{4}){3}", re.IGNORECASE)


def is_variable(destination: str) -> bool:
    return bool(re.fullmatch(HOOK_VARIABLE, destination))


def is_web_address(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def apprise_service(url: str) -> "NotifyBase | None":
    """Apprise's sender for one of its own URLs, or for the webhook of a service that it knows."""
    from apprise import Apprise, AppriseAsset  # slow to import, and most workspaces never need it

    logging.getLogger("apprise").propagate = False  # its lines quote URLs and answers
    # With no path and no URL allowed, an option such as `template=` reads nothing.
    asset = AppriseAsset(app_id="Tinsmith", app_desc="Tinsmith", allow_path="", allow_url="")
    return Apprise.instantiate(url, asset=asset)


def holds_credential(url: str) -> bool:
    """Whether a URL has a password, a part that looks like a key, or anything that Apprise would hide."""
    parts = urlsplit(url)
    if parts.password or (parts.username and is_web_address(url)):
        return True
    if _RANDOM.search(f"{parts.path} {parts.query}"):
        return True
    if any(_SECRET_PARAMETER.search(name) for name, _ in parse_qsl(parts.query)):
        return True
    service: Any = apprise_service(url)
    return service is not None and bool(service.url(privacy=True) != service.url())


def check_destination(destination: str) -> str:
    """Validate one entry of `notify`. No message quotes it, since it may be a secret."""
    destination = destination.strip()
    if is_variable(destination):
        return destination
    if not re.fullmatch(r"[A-Za-z0-9]+://\S+", destination):
        raise ValueError("give a URL, or the name of a HOOK_* variable that holds one")
    if holds_credential(destination):
        raise ValueError(
            "this URL holds a credential, and the agent can read this file. Put the URL in a variable "
            "of the server, such as HOOK_TEAM, and write that name here"
        )
    return destination
