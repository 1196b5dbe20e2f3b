"""What an agent can call: the eight primitives, and the tools that it wrote itself."""
