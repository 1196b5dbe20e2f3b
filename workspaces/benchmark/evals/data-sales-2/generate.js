import { per, sum } from "../shared/data.js";
import { world } from "../data-sales/world.js";

export default async function () {
  return {
    expected: per(await world(), (order) => order.product, (orders) => sum(orders, (order) => order.units)),
  };
}
