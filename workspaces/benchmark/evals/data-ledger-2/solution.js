import { per, sum } from "../shared/data.js";
import { read } from "../data-ledger/read.js";

export default async function () {
  return per(
    await read(),
    (invoice) => invoice.customer,
    (invoices) => sum(invoices, (invoice) => invoice.due),
  );
}
