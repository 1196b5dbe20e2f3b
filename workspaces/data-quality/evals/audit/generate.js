const ROWS = 5000;
const NAMES = ["Ada Byrne", "Okafor, Chidi", 'Lena "Len" Marsh', "Zoë Núñez", "Wei Chen", "Null Island Ltd"];
const NOTES = ["", "", "", "leave at the door", "ring twice,\nthen wait", "N/A"];
/** For each fault: its column, and the values that show it. */
const FAULTS = {
  missing_email: { column: 2, values: ["", " ", "N/A", "null", "-"] },
  bad_date: { column: 3, values: ["2025-02-29", "2025-04-31", "2025-13-02", "03/04/2025", "soon"] },
  bad_amount: { column: 4, values: ["-12.50", "(40.00)", "twelve", "", "1.2.3"] },
  unknown_country: { column: 5, values: ["Germany", "UK", "de", "XX", ""] },
};

/** @param {string} cell */
const quoted = (cell) => /[",\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;

/** @param {{ seed: number }} options */
export default async function generate({ seed }) {
  const roll = dice(seed);
  const pick = (/** @type {string[]} */ list) => list[roll(list.length)];
  /** @type {Record<string, number[]>} */
  const expected = Object.fromEntries(["duplicate_id", ...Object.keys(FAULTS)].map((fault) => [fault, []]));
  const rows = [["id", "customer", "email", "date", "amount", "country", "note"]];
  for (let row = 1; row <= ROWS; row++) {
    const cells = [
      `A${10_000 + row}`,
      pick(NAMES),
      `buyer${roll(3000)}@example.com`,
      new Date(Date.UTC(2024, 0, 1 + roll(730))).toISOString().slice(0, 10),
      (roll(300_000) / 100).toLocaleString("en-US", { minimumFractionDigits: 2 }),
      pick(["DE", "FR", "GB", "NA", "US"]),
      pick(NOTES),
    ];
    if (row > 1 && roll(150) === 0) {
      cells[0] = rows[1 + roll(row - 1)][0];
      expected.duplicate_id.push(row);
    }
    for (const [fault, { column, values }] of Object.entries(FAULTS)) {
      if (roll(100) > 0) continue;
      cells[column] = pick(values);
      expected[fault].push(row);
    }
    rows.push(cells);
  }
  const lines = rows.map((cells) => `${cells.map(quoted).join(",")}\r\n`);
  await Deno.mkdir("data", { recursive: true });
  await Deno.writeTextFile("data/orders.csv", `\uFEFF${lines.join("")}`);
  return { expected };
}

/** Whole numbers below a bound, the same for the same seed. @param {number} seed */
function dice(seed) {
  let state = (Math.imul(seed + 1, 2654435761) >>> 0) % 2147483646 + 1;
  return (/** @type {number} */ bound) => (state = state * 48271 % 2147483647) % bound;
}
