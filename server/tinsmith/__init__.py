"""A server where an agent writes, tests and freezes its own API tools."""
