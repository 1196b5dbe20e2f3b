import { world } from "./world.js";

export default function () {
  const { api, incidents } = world();
  return { api, expected: { open: incidents.filter((incident) => incident.open).map(({ id }) => id) } };
}
