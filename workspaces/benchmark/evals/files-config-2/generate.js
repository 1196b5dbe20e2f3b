import { world } from "../files-config/world.js";

export default async function () {
  return { expected: Object.fromEntries((await world()).map(({ key, source }) => [key, source])) };
}
