import { per } from "../shared/data.js";
import { requireSame } from "../shared/same_answer.js";

export default function ({ requests, expected, api }) {
  const orders = requests.filter(({ method, url }) => method === "POST" && url === `${api}/purchase-orders`)
    .map(({ body }) => JSON.parse(body));
  requireSame(
    per(orders, (order) => order.sku, (each) => each.map((order) => order.units)),
    expected,
    "The order",
  );
}
