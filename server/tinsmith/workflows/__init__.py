"""Workflows: state machines whose states run a tool, prompt a model, or gate."""
