import { between, names, pick, shuffled, sometimes, times } from "../shared/chance.js";
import { saveJson, toCsv } from "../shared/data.js";

const memoOf = (number) => pick([`INV-${number}`, `inv ${number} thanks`, `Order 77 / invoice #${number}`]);

/** Writes the invoices and the statement, and returns the invoices with something `due`. */
export async function world() {
  const customers = names(5), statement = [];
  const references = names(400, "tx-");
  const invoices = times(
    between(60, 90),
    (index) => ({ id: `INV-${4000 + index}`, customer: pick(customers), cents: 2 * between(500, 50_000) }),
  );
  const owing = invoices.map((invoice, index) => {
    let due = invoice.cents;
    for (const cents of pick([[due], [due], [due / 2, due / 2], [due / 2], []])) {
      const reference = references.pop();
      statement.push([reference, cents, memoOf(4000 + index)]);
      if (sometimes(0.2)) statement.push([references.pop(), -cents, `REVERSAL of ${reference}`]);
      else due -= cents;
    }
    return { ...invoice, due };
  });
  await saveJson("data/invoices.json", invoices);
  await Deno.writeTextFile("data/bank.csv", toCsv([["reference", "cents", "memo"], ...shuffled(statement)]));
  return owing.filter((invoice) => invoice.due);
}
