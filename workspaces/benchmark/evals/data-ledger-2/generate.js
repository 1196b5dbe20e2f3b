import { per, sum } from "../shared/data.js";
import { world } from "../data-ledger/world.js";

export default async function () {
  return {
    expected: per(
      await world(),
      (invoice) => invoice.customer,
      (invoices) => sum(invoices, (invoice) => invoice.due),
    ),
  };
}
