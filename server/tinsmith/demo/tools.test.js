import assert from "node:assert/strict";
import { findOrphanedFiles, proposeOwner } from "./tools.js";

const monorepo = { org: "acme", repo: "monorepo" };

Deno.test("finds the files of the team that is gone", async () => {
  const orphans = await findOrphanedFiles(monorepo);
  assert.deepEqual([...new Set(orphans.map((file) => file.team))], ["@acme/payments"]);
  assert.ok(orphans.some((file) => file.path === "services/billing/tax/rates.csv"));
});

Deno.test("opens a pull request for the new owner", async () => {
  const pull = await proposeOwner({ ...monorepo, from: "@acme/payments", to: "@acme/platform" });
  assert.equal(pull.title, "Hand @acme/payments's files to @acme/platform");
});
