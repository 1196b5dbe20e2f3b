import { sum } from "../shared/data.js";
import { world } from "./world.js";

export default function () {
  const { api, orders } = world();
  const shipped = orders.filter((order) => order.status === "shipped");
  return { api, expected: { cents: sum(shipped, (order) => Math.round(order.total * 100)) } };
}
