import assert from "node:assert/strict";

/** @param {{ expected: { errors: Record<string, number>, critical: { line: number, request: string } } }} trial */
export default async function check({ expected }) {
  const { errors, critical } = JSON.parse(await Deno.readTextFile("data/triage.json"));
  for (const [service, count] of Object.entries(expected.errors)) {
    assert(errors?.[service] === count, `The count of errors for ${service} is wrong.`);
  }
  assert(critical?.line === expected.critical.line, `Line ${critical?.line} is not the critical error.`);
  assert(critical.request === expected.critical.request, "The request id is not that of the critical line.");
}
