import { world } from "./world.js";

export default function () {
  const { api, items } = world();
  return { api, expected: Object.fromEntries(items.map(({ sku, short }) => [sku, [short]])) };
}
