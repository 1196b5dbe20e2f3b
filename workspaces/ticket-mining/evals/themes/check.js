import assert from "node:assert/strict";

/** @param {{ expected: { counts: Record<string, number>, surge: { theme: string, version: string } } }} trial */
export default async function check({ expected }) {
  const { counts, surge } = JSON.parse(await Deno.readTextFile("data/themes.json"));
  for (const [theme, count] of Object.entries(expected.counts)) {
    assert(Math.abs(counts?.[theme] - count) <= count * 0.02, `The count for ${theme} is over 2% out.`);
  }
  assert(surge?.theme === expected.surge.theme, `${surge?.theme} is not the theme that surged.`);
  assert(surge.version === expected.surge.version, `The surge was not in version ${surge.version}.`);
}
