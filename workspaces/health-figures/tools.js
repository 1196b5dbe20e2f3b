/** @typedef {{ date: string, region: string, revision: number, cases: number | string, admissions: number }} Report */
/** @typedef {{ month: string, cases: number, admissions: number }} Month */

/** @param {string} url */
async function getJson(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} answered ${response.status}.`);
  return response.json();
}

/** @param {{ api: string, next?: string | null, reports?: Report[] }} context */
export async function fetchPage({ api, next, reports = [] }) {
  const page = await getJson(next ?? `${api}/reports`);
  return { reports: [...reports, ...page.reports], next: page.next };
}
fetchPage.description = "Add the next page of daily reports to those fetched so far.";

/** @param {{ year: number, reports: Report[] }} context */
export function sumByMonth({ year, reports }) {
  const months = Array.from({ length: 12 }, (_, n) => (
    { month: `${year}-${`${n + 1}`.padStart(2, "0")}`, cases: 0, admissions: 0 }
  ));
  for (const versions of Map.groupBy(reports, ({ date, region }) => `${date} ${region}`).values()) {
    const latest = versions.reduce((a, b) => b.revision > a.revision ? b : a);
    const month = months.find(({ month }) => latest.date.startsWith(month));
    if (!month) continue;
    month.cases += Number(`${latest.cases}`.replaceAll(",", ""));
    month.admissions += latest.admissions;
  }
  return { months, reports: [] };
}
sumByMonth.description = "Sum the latest revision of each report into twelve monthly records.";

/** @param {{ api: string, year: number, months: Month[] }} context */
export async function compareWithTotals({ api, year, months }) {
  const totals = await getJson(`${api}/totals/${year}`);
  for (const field of /** @type {const} */ (["cases", "admissions"])) {
    const sum = months.reduce((total, month) => total + month[field], 0);
    if (sum !== totals[field]) {
      throw new Error(`The ${field} sum to ${sum}, and the agency has ${totals[field]}.`);
    }
  }
}
compareWithTotals.description = "Reject monthly records that do not add up to the agency's own totals.";

/** @param {{ months: Month[] }} context */
export async function saveMonths({ months }) {
  await Deno.writeTextFile("data/months.json", JSON.stringify(months));
}
saveMonths.description = "Save the monthly records as data/months.json.";
