"""The agent: its loop, its prompt and its budget."""
