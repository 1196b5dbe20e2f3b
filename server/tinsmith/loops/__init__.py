"""Loops: agents with a standing job, and the evolve run that makes them cheaper and tighter."""
