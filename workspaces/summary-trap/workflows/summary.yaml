description: Summarise an incident report.

start: summarise
states:
  summarise: {run: summarise}
