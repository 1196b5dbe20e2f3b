import { sum } from "../shared/data.js";
import { world } from "../api-incidents/world.js";

export default function () {
  const { api, incidents } = world();
  return { api, expected: { minutes: sum(incidents, (incident) => incident.minutes) } };
}
