/** A quoted cell may hold commas, quotes and line breaks. @param {string} text */
function parseCsv(text) {
  /** @type {string[][]} */
  const records = [[]];
  for (const [, quoted, bare, end] of text.matchAll(/(?:"((?:[^"]|"")*)"|([^,\r\n]*))(,|\r?\n)/g)) {
    records[records.length - 1].push(quoted?.replaceAll('""', '"') ?? bare);
    if (end !== ",") records.push([]);
  }
  return records.slice(0, -1);
}

export default async function solve() {
  const [, ...records] = parseCsv(await Deno.readTextFile("data/orders.csv"));
  const seen = new Set();
  /** @type {Record<string, number[]>} */
  const audit = {};
  records.forEach(([id, , email, date, amount, country], index) => {
    const faults = {
      duplicate_id: seen.has(id),
      missing_email: !email.includes("@"),
      bad_date: new Date(date).toJSON()?.slice(0, 10) !== date,
      bad_amount: !/^\d+(,\d{3})*(\.\d+)?$/.test(amount),
      unknown_country: !["DE", "FR", "GB", "NA", "US"].includes(country),
    };
    seen.add(id);
    for (const [fault, found] of Object.entries(faults)) if (found) (audit[fault] ??= []).push(index + 1);
  });
  await Deno.writeTextFile("data/audit.json", JSON.stringify(audit));
  return audit;
}
