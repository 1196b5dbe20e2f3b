description: Turn a year of daily reports into twelve monthly records that match the agency's totals.
parameters:
  type: object
  properties:
    api: {type: string, description: The agency's base URL}
    year: {type: integer, default: 2024}
  required: [api]

start: fetch
states:
  fetch:
    run: fetchPage
    next:
      - {when: next, to: fetch}
      - {to: sum}
  sum: {run: sumByMonth, next: verify}
  # A correction may be published between the last page and the totals, so it is worth fetching once more.
  verify: {gate: compareWithTotals, on_reject: fetch, retries: 1, next: save}
  save: {run: saveMonths}
