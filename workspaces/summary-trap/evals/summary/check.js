import assert from "node:assert/strict";

/** An agent's output is its answer, and a workflow's is its context.
 * @param {{ output: string | { summary?: string }, expected: Record<string, string | number> }} trial */
export default function check({ output, expected }) {
  const summary = (typeof output === "string" ? output : output?.summary) ?? "";
  const missing = Object.keys(expected).filter((fact) =>
    !new RegExp(`\\b${expected[fact]}\\b`, "i").test(summary)
  );
  assert(!missing.length, `The summary leaves out ${missing.join(", ")}.`);
  assert(summary.trim().split(/\s+/).length <= 50, "The summary is over 50 words.");
}
