import { between, names, pick, shuffled, sometimes, times } from "../shared/chance.js";
import { toCsv } from "../shared/data.js";

/** Writes the exports, and returns the orders that count. */
export async function world() {
  const regions = names(4), products = names(6);
  const orders = times(between(400, 600), (index) => ({
    order: `A${1000 + index}`,
    region: pick(regions),
    product: pick(products),
    units: between(1, 9),
    cents: between(199, 9999),
    status: sometimes(0.1) ? "refunded" : "paid",
  }));
  const dialects = shuffled([[",", "."], [";", ","], ["\t", "."]]);
  for (const [part, [delimiter, mark]] of dialects.entries()) {
    const columns = shuffled(["order", "region", "product", "units", "unit_price", "status"]);
    const rows = orders.filter((_, index) => index % 3 === part || sometimes(0.1))
      .map((order) => ({ ...order, unit_price: (order.cents / 100).toFixed(2).replace(".", mark) }))
      .map((order) => columns.map((column) => order[column]));
    await Deno.writeTextFile(`data/sales/export-${part + 1}.csv`, toCsv([columns, ...rows], delimiter));
  }
  return orders.filter((order) => order.status === "paid");
}
