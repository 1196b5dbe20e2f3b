// In generate.js, Math.random is seeded, so all of these are too.

export const between = (low, high) => low + Math.floor(Math.random() * (high - low + 1));
export const pick = (items) => items[between(0, items.length - 1)];
export const sometimes = (share) => Math.random() < share;
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

export function shuffled(items) {
  const keyed = items.map((item) => [Math.random(), item]);
  return keyed.sort(([a], [b]) => a - b).map(([, item]) => item);
}

/** Distinct names that say nothing about their order. */
export function names(count, prefix = "") {
  const made = new Set();
  while (made.size < count) {
    made.add(prefix + times(3, () => pick("bdfgklmnprstvz") + pick("aeiou")).join(""));
  }
  return [...made];
}
