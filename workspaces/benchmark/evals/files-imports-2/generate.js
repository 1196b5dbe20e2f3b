import { reach } from "../shared/data.js";
import { world } from "../files-imports/world.js";

export default async function () {
  const { changed, imports } = await world();
  await Deno.writeTextFile("data/changed.txt", changed + "\n");
  const importers = (target) => [...imports.keys()].filter((path) => imports.get(path).has(target));
  return { expected: { affected: [...reach(changed, importers)] } };
}
