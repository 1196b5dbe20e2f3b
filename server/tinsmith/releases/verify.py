"""Verifying a bundle: its tests are replayed, and what they show must be what it says."""

import asyncio
import tempfile
from pathlib import Path

from tinsmith.config import Config
from tinsmith.errors import Invalid, TinsmithError
from tinsmith.home import Home, open_home
from tinsmith.releases import needs
from tinsmith.releases.bundle import Bundle, Manifest, unpack
from tinsmith.releases.evidence import examine, require_passing
from tinsmith.workspace.release import Evidence
from tinsmith.workspace.settings import Limits

_CLAIMS = {"tested": "is tested", "writes": "writes", "description": "does", "parameters": "takes"}


async def verify(home: Home, bundle: Bundle, limits: Limits | None = None) -> Evidence:
    """The evidence as it is found here. Only the needs are the bundle's own, and they grant nothing."""
    stated = bundle.manifest
    try:
        settings = needs.as_settings(stated.needs)
        home.gate.check(settings)
    except TinsmithError as error:
        raise Invalid("bad_bundle", f"The bundle's needs are not valid. {error.message}") from None
    # A variable that the bundle calls plain must not be shown to its code on its own say.
    settings = settings.model_copy(update={"limits": limits or settings.limits, "secrets": {}})
    found = await examine(home, stated.workspace, bundle.snapshot, settings)
    require_passing(found.report, "The bundle is refused")
    _require_honest(stated, found.evidence)
    needs.require_modest(stated.needs, found.evidence.tools)
    return found.evidence.model_copy(update={"needs": stated.needs})


def verify_alone(packed: bytes) -> Manifest:
    """In a home that lasts only for this, and knows nothing of the environment."""
    bundle = unpack(packed)

    async def in_a_home(root: Path) -> Evidence:
        async with open_home(Config(root, {})) as home:
            return await verify(home, bundle)

    with tempfile.TemporaryDirectory(prefix="tinsmith-verify-") as root:
        return Manifest(workspace=bundle.manifest.workspace, **dict(asyncio.run(in_a_home(Path(root)))))


def _require_honest(stated: Evidence, found: Evidence) -> None:
    """A reviewer may have read `release.json` and nothing else."""
    said, shown = ({tool.name: tool for tool in side.tools} for side in (stated, found))
    for name in said | shown:
        if name not in said or name not in shown:
            raise _dishonest(
                f"which tools there are: {name[:100]} {'exists' if name in shown else 'does not exist'}"
            )
        for field, verb in _CLAIMS.items():
            if (value := getattr(shown[name], field)) != getattr(said[name], field):
                raise _dishonest(
                    f"{'whether' if field == 'tested' else 'what'} {name} {verb}: {str(value)[:300]}"
                )


def _dishonest(subject: str) -> Invalid:
    message = f"Replaying the bundle contradicts its release.json on {subject}."
    return Invalid("tampered_bundle", message, "Nothing in it was used. Ask its author for a fresh export.")
