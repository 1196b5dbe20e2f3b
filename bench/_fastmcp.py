"""The same tools on FastMCP, as its documentation would write them: no sandbox, token or audit."""

import sys

import httpx2
from fastmcp import FastMCP

server = FastMCP("pets")
api = httpx2.AsyncClient(base_url=sys.argv[2], trust_env=False)


@server.tool(name="countToys")
async def count_toys(id: int) -> int:
    return len((await api.get(f"/pets/{id}")).json()["toys"])


@server.tool
async def double(id: int) -> int:
    return id * 2


if __name__ == "__main__":
    options = {"log_level": "error", "uvicorn_config": {"access_log": False}, "json_response": True}
    server.run("http", port=int(sys.argv[1]), show_banner=False, **options)
