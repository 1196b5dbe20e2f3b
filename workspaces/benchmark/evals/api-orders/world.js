import { between, names, pick } from "../shared/chance.js";

export function world() {
  const orders = names(between(130, 190), "ord-").map((id) => ({
    id,
    status: pick(["open", "shipped", "shipped", "returned"]),
    total: (between(500, 30_000) / 100).toFixed(2),
  }));
  const cursors = names(Math.ceil(orders.length / 25));
  const target = (page) => page ? `/orders?after=${cursors[page]}` : "/orders";
  const api = Object.fromEntries(cursors.map((_, page) => [target(page), {
    headers: cursors[page + 1] ? { link: `<{{ api }}${target(page + 1)}>; rel="next"` } : {},
    body: orders.slice(Math.max(page * 25 - between(2, 4), 0), page * 25 + 25),
  }]));
  api[target(3)] = [{ status: 429, headers: { "retry-after": "0" } }, api[target(3)]];
  return { api, orders };
}
