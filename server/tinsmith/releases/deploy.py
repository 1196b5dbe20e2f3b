"""`serve --frozen`: serving what lies outside the home, and never changing it."""

import re
from pathlib import Path

from tinsmith.errors import Invalid
from tinsmith.home import Home
from tinsmith.people.caller import ADMIN
from tinsmith.releases.freeze import freeze


async def serve_frozen(home: Home, source: Path) -> str:
    """Freeze a folder as it is now, under its own name. Returns the release, as `id@N`."""
    if not source.is_dir():
        raise Invalid("bad_request", f"{source} is not a folder.")
    workspace_id = re.sub(r"[^A-Za-z0-9._-]+", "-", source.resolve().name).strip("._-")[:64] or "agent"
    home.workspaces.mounted[workspace_id] = source.resolve()
    return f"{workspace_id}@{(await freeze(home, workspace_id, ADMIN.name)).release}"
