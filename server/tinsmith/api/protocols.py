"""Routes for MCP, chat completions and AG-UI."""

from tinsmith.api.routing import new_router

router = new_router("protocols")
