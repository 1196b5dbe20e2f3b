import assert from "node:assert/strict";

/** @param {{ expected: { month: string, cases: number, admissions: number }[], requests: { url: string }[] }} trial */
export default async function check({ expected, requests }) {
  const months = JSON.parse(await Deno.readTextFile("data/months.json"));
  assert(months.length === 12, `There are ${months.length} records, not 12.`);
  expected.forEach(({ month, cases, admissions }, n) => {
    assert(months[n].month === month, `Record ${n + 1} is not for ${month}.`);
    assert(months[n].cases === cases, `The cases of ${month} are wrong.`);
    assert(months[n].admissions === admissions, `The admissions of ${month} are wrong.`);
  });
  assert(requests.some(({ url }) => url.includes("/totals/2024")), "The agency's totals were never read.");
}
