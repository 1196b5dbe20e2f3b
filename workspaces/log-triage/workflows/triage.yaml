description: Count a log's errors, and find the one that lost data.
parameters:
  type: object
  properties:
    path: {type: string, default: data/app.log}

start: count
states:
  count: {run: countErrors, next: judge}
  judge:
    prompt: |
      These are the kinds of error in a log. Which one reports data that is gone for good?
      {% for kind in kinds %}
      {{ loop.index0 }}. {{ kind.message }} (count: {{ kind.count }})
      {% endfor %}
    sets:
      worst: {type: integer, description: The number of that kind}
    next: verify
  verify: {gate: requireOneOff, on_reject: judge, retries: 2, next: save}
  save: {run: saveTriage}
