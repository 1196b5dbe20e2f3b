"""The route by which `tinsmith doctor` examines a running server."""

from fastapi import Request

from tinsmith.api.routing import asker, new_router
from tinsmith.service import doctor

router = new_router("doctor")


@router.post("/doctor")
async def examine(request: Request) -> list[doctor.Diagnosis]:
    """Check this server's sandbox, database, settings and variables. Each model gets one small call."""
    return await doctor.examine_server(*asker(request))
