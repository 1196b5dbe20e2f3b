"""Evals: tasks with checks, tried many times over, and what the numbers say."""
