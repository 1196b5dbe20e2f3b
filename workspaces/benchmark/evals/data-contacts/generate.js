import { world } from "./world.js";

export default async function () {
  return { expected: { people: (await world()).length } };
}
