import { per, sum } from "../shared/data.js";
import { read } from "../data-sales/read.js";

export default async function () {
  return per(await read(), (order) => order.product, (orders) => sum(orders, (order) => order.units));
}
