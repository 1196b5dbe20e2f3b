"""Releases: freezing a workspace, and the evidence that goes with it."""
