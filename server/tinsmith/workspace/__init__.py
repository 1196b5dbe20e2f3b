"""A workspace: its files in their three forms, its settings and its specs."""
