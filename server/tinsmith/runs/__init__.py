"""Runs: their event logs, tapes and approvals, and the engine that keeps them going."""
