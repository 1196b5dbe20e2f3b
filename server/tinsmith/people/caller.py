"""The person or program behind a request."""

import re
from dataclasses import dataclass
from typing import Literal

from tinsmith.digests import digest_of
from tinsmith.errors import Forbidden, NotFound

Role = Literal["admin", "approver", "caller"]
# It goes into paths, where dots alone would name a folder.
CONVERSATION_ID = re.compile(r"(?!\.\.?$)[\w.:-]{1,128}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    role: Role
    workspaces: frozenset[str] = frozenset()
    """The workspaces whose releases a `caller` may use; "*" names them all."""
    per_minute: int | None = None
    """How many runs they may start in a minute."""
    daily_cost: float | None = None
    """US dollars of model calls, from midnight UTC."""
    conversation: str | None = None
    """The conversation that a gateway says this request belongs to."""
    token_hash: str | None = None
    """The hash of the token that they came with, if that can be revoked here."""

    def require(self, *roles: Role) -> None:
        if self.role not in roles:
            raise Forbidden("forbidden", f"This takes the role {' or '.join(roles)}; yours is {self.role}.")

    def may_use(self, workspace: str) -> bool:
        return self.role == "admin" or not self.workspaces.isdisjoint((workspace, "*"))

    def reach(self, ref: str) -> str:
        """What this caller gets on naming a workspace: anyone but an admin gets its active release."""
        if self.role == "admin":
            return ref
        workspace, _, version = ref.partition("@")
        if not self.may_use(workspace):
            raise NotFound("not_found", f"There is no workspace {workspace!r}.")
        if version not in ("", "live"):
            raise Forbidden("forbidden", "You may use the active release only.", f"Ask for {workspace}.")
        return f"{workspace}@live"

    @property
    def only_own(self) -> str | None:
        """The name to filter runs and conversations by, unless this caller sees everyone's."""
        return self.name if self.role == "caller" else None


ADMIN = Caller("admin", "admin")


def as_conversation_id(name: str) -> str:
    """Another protocol's name for a chat, which may be any text."""
    if CONVERSATION_ID.fullmatch(name):
        return name
    return "conv_" + digest_of(ascii(name).encode())[:32]
