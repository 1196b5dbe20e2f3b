"""Runs JavaScript in zero-permission Deno processes. It knows nothing of the server."""
