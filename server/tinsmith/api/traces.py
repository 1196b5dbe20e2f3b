"""Routes for traces and metrics."""

from tinsmith.api.routing import new_router

router = new_router("traces")
