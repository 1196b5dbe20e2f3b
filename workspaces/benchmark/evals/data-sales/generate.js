import { per, sum } from "../shared/data.js";
import { world } from "./world.js";

export default async function () {
  return {
    expected: per(
      await world(),
      (order) => order.region,
      (orders) => sum(orders, (order) => order.units * order.cents),
    ),
  };
}
