"""Front ends for other people's protocols: MCP, OpenAI's chat completions and AG-UI."""

from tinsmith.api.protocols import ag_ui, completions, mcp

ROUTERS = [mcp.router, completions.router, ag_ui.router]
