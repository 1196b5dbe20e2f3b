"""Routes for evals."""

from tinsmith.api.routing import new_router

router = new_router("evals")
