import { fromCsv, per, readJson, sum } from "../shared/data.js";

export async function read() {
  const statement = fromCsv(await Deno.readTextFile("data/bank.csv"));
  const reversed = new Set(statement.map((row) => row.memo.match(/^REVERSAL of (.*)/)?.[1]));
  const payments = statement.filter((row) => row.cents > 0 && !reversed.has(row.reference));
  const paid = per(
    payments,
    (row) => `INV-${row.memo.match(/inv\D*(\d+)/i)[1]}`,
    (rows) => sum(rows, (row) => Number(row.cents)),
  );
  return (await readJson("data/invoices.json"))
    .map((invoice) => ({ ...invoice, due: invoice.cents - (paid[invoice.id] ?? 0) }))
    .filter((invoice) => invoice.due > 0);
}
