"""Routes for tokens, a caller's own secrets and OAuth."""

from tinsmith.api.routing import new_router

router = new_router("people")
