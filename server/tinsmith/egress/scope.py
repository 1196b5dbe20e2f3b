"""On whose behalf a request is made, and what it may do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tinsmith.runs.shapes import WriteMode
from tinsmith.workspace.settings import Settings

if TYPE_CHECKING:
    from tinsmith.egress.plans.consent import Plans
    from tinsmith.egress.plans.look_ahead import LookAhead
    from tinsmith.workspace.catalog import Catalog


@dataclass(slots=True)
class Scope:
    workspace: str
    session: str
    """A conversation or a caller. Cookies and issued tokens never cross it."""
    settings: Settings
    catalog: "Catalog | None" = None
    values: Mapping[str, str | None] = field(default_factory=dict, repr=False)
    """A caller's own `NL_*` values, which override the server's. None is no value, and no fallback."""
    writes: WriteMode = "send"
    seen: frozenset[str] | None = None
    """In a release, the rules that this tool was seen to need. A write must match one of them too."""
    plans: "Plans | None" = None
    """The call's plans, if it can look ahead to make one."""
    look_ahead: "LookAhead | None" = None
    """Takes the writes, while the call looks ahead."""
