"""Routes for releases, bundles, drift and proposals."""

from tinsmith.api.routing import new_router

router = new_router("releases")
