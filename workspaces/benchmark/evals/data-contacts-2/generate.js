import { world } from "../data-contacts/world.js";

export default async function () {
  const sizes = await world();
  return { expected: { single: sizes.filter((size) => size === 1).length, most: Math.max(...sizes) } };
}
