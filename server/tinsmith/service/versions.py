"""A change names the version that it was made from, so that it never overwrites somebody else's unseen."""

from pydantic_core import to_json

from tinsmith.digests import digest_of
from tinsmith.errors import Conflict


class Stale(Conflict):
    status = 412


def version_of(value: object) -> str:
    return digest_of(to_json(value))[:16]


def require_unchanged(what: str, value: object, version: str) -> None:
    if version != version_of(value):
        message = f"Nothing was saved: {what} changed after you opened this page."
        raise Stale("stale_form", message, "Reload the page, and make your change again.")
