"""The only way out: rules, secrets, pacing and the record of every request."""
