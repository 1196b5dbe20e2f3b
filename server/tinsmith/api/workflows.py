"""Routes for workflows."""

from tinsmith.api.routing import new_router

router = new_router("workflows")
