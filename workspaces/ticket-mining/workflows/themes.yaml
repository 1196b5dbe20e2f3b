description: Count support tickets by theme, and find the version in which one surged.

start: group
states:
  group: {run: listSubjects, next: label}
  label:
    each: subjects
    concurrency: 8
    prompt: "What is this support ticket about? {{ item }}"
    sets:
      theme: {enum: [billing, login, shipping, speed, privacy]}
    next: verify
  verify: {gate: compareWithKnown, on_reject: label, retries: 2, next: save}
  save: {run: saveThemes}
