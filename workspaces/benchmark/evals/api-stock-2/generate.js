import { per, sum } from "../shared/data.js";
import { world } from "../api-stock/world.js";

export default function () {
  const { api, items } = world();
  return { api, expected: per(items, (item) => item.supplier, (each) => sum(each, (item) => item.short)) };
}
