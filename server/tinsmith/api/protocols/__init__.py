"""Front ends for other people's protocols: MCP, OpenAI's chat completions and AG-UI."""
