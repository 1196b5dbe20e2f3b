import assert from "node:assert/strict";

/** @param {{ api: string }} trial */
export default async function solve({ api }) {
  const reports = [];
  for (let next = `${api}/reports`; next;) {
    const page = await (await fetch(next)).json();
    reports.push(...page.reports);
    next = page.next;
  }
  reports.sort((a, b) => a.date.localeCompare(b.date) || a.revision - b.revision);
  const latest = new Map(reports.map((report) => [report.date + report.region, report]));
  /** @param {Record<string, unknown>[]} rows @param {string} field */
  const sum = (rows, field) =>
    rows.reduce((total, row) => total + Number(`${row[field]}`.replace(",", "")), 0);
  const months = [...Map.groupBy(latest.values(), (report) => report.date.slice(0, 7))]
    .filter(([month]) => month.startsWith("2024"))
    .map(([month, rows]) => ({ month, cases: sum(rows, "cases"), admissions: sum(rows, "admissions") }));
  const totals = await (await fetch(`${api}/totals/2024`)).json();
  for (const field of ["cases", "admissions"]) assert.equal(sum(months, field), totals[field]);
  await Deno.writeTextFile("data/months.json", JSON.stringify(months));
  return months;
}
