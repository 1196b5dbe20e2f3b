"""Routes for tests, the library and the history of changes."""

from tinsmith.api.routing import new_router

router = new_router("tools")
