import { read } from "../data-contacts/read.js";

export default async function () {
  const sizes = await read();
  return { single: sizes.filter((size) => size === 1).length, most: Math.max(...sizes) };
}
