import { world } from "./world.js";

export default function () {
  const { api, people } = world();
  return { api, expected: { people: people.length } };
}
