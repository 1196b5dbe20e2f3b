const YEAR = 2024;
const REGIONS = ["north", "east", "south", "west"];
const PAGE_SIZE = 200;

/** @param {{ seed: number }} options */
export default function generate({ seed }) {
  const roll = dice(seed);
  const months = Array.from({ length: 12 }, (_, n) => (
    { month: `${YEAR}-${`${n + 1}`.padStart(2, "0")}`, cases: 0, admissions: 0 }
  ));
  const reports = [], corrections = [];
  // The feed starts a week early and ends a week late.
  for (let day = -6; day <= 373; day++) {
    const date = new Date(Date.UTC(YEAR, 0, day)).toISOString().slice(0, 10);
    const month = months.find(({ month }) => date.startsWith(month));
    for (const region of REGIONS) {
      const cases = Math.round(900 + 700 * Math.cos(day / 58)) + roll(300), admissions = roll(60);
      const report = { date, region, revision: 1, cases, admissions };
      const corrected = roll(20) === 0;
      const first = corrected ? { ...report, cases: cases + 1 + roll(500) } : report;
      reports.push(region === "west" ? { ...first, cases: first.cases.toLocaleString("en-US") } : first);
      if (corrected) corrections.push({ ...report, revision: 2 });
      if (month) [month.cases, month.admissions] = [month.cases + cases, month.admissions + admissions];
    }
  }
  const total = (/** @type {"cases" | "admissions"} */ field) => months.reduce((sum, m) => sum + m[field], 0);
  const totals = { year: YEAR, cases: total("cases"), admissions: total("admissions") };
  const api = { ...pages([...reports, ...corrections]), [`/totals/${YEAR}`]: { body: totals } };
  return { expected: months, api };
}

/** The third page is busy the first time that it is asked for. @param {object[]} reports */
function pages(reports) {
  const count = Math.ceil(reports.length / PAGE_SIZE);
  return Object.fromEntries(Array.from({ length: count }, (_, n) => {
    const next = n + 1 < count ? `{{api}}/reports?page=${n + 2}` : null;
    const page = { body: { reports: reports.slice(n * PAGE_SIZE, (n + 1) * PAGE_SIZE), next } };
    const busy = { status: 503, headers: { "retry-after": "0" } };
    return [n ? `/reports?page=${n + 1}` : "/reports", n === 2 ? [busy, page] : page];
  }));
}

/** Whole numbers below a bound, the same for the same seed. @param {number} seed */
function dice(seed) {
  let state = (Math.imul(seed + 1, 2654435761) >>> 0) % 2147483646 + 1;
  return (/** @type {number} */ bound) => (state = state * 48271 % 2147483647) % bound;
}
