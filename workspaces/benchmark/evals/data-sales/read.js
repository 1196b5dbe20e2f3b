import { fromCsv, walk } from "../shared/data.js";

export async function read() {
  const orders = [];
  for (const path of await walk("data/sales")) {
    const text = await Deno.readTextFile(path);
    orders.push(...fromCsv(text, text.match(/[,;\t]/)[0]));
  }
  return [...new Map(orders.map((order) => [order.order, order])).values()]
    .filter((order) => order.status !== "refunded")
    .map((order) => ({
      ...order,
      units: Number(order.units),
      cents: Math.round(order.unit_price.replace(",", ".") * 100),
    }));
}
