import { per } from "../shared/data.js";
import { world } from "../api-teams/world.js";

export default function () {
  const { api, people } = world();
  return { api, expected: per(people, (person) => person.role) };
}
