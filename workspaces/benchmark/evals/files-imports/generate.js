import { reach } from "../shared/data.js";
import { world } from "./world.js";

export default async function () {
  const { entry, imports } = await world();
  const used = reach(entry, (path) => imports.get(path));
  return { expected: { unused: [...imports.keys()].filter((path) => !used.has(path)) } };
}
