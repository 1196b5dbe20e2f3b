"""`tinsmith demo`: the whole job, against a small stand-in for a code forge."""
