import assert from "node:assert/strict";

const ENOUGH = 0.99;

/** @param {string[][]} people */
const pairsOf = (people) =>
  new Set(people.flatMap((ids) => ids.flatMap((a) => ids.filter((b) => a < b).map((b) => `${a} ${b}`))));

/** @param {{ expected: string[][] }} trial */
export default async function check({ expected }) {
  /** @type {string[][]} */
  const people = JSON.parse(await Deno.readTextFile("data/people.json"));
  const listed = (/** @type {string[][]} */ lists) => lists.flat().toSorted().join();
  assert(listed(people) === listed(expected), "Every record must be listed exactly once.");
  assert(people.every((ids) => ids.length <= 100), "Over 100 records were taken for one person.");
  const found = pairsOf(people), real = pairsOf(expected), right = found.intersection(real).size;
  assert(right >= ENOUGH * found.size, `${found.size - right} of ${found.size} links join different people.`);
  assert(right >= ENOUGH * real.size, `${real.size - right} of ${real.size} links were missed.`);
}
