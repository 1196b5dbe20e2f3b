import { per } from "../shared/data.js";
import { world } from "../api-orders/world.js";

export default function () {
  const { api, orders } = world();
  return { api, expected: per(orders, (order) => order.status) };
}
