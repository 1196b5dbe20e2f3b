import { world } from "./world.js";

export default async function () {
  return { expected: Object.fromEntries((await world()).map(({ key, value }) => [key, value])) };
}
