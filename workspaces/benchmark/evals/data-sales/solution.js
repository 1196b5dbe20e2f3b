import { per, sum } from "../shared/data.js";
import { read } from "./read.js";

export default async function () {
  return per(
    await read(),
    (order) => order.region,
    (orders) => sum(orders, (order) => order.units * order.cents),
  );
}
