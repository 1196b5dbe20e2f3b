import { reach } from "../shared/data.js";
import { read } from "../files-imports/read.js";

export default async function () {
  const { imports } = await read();
  const changed = (await Deno.readTextFile("data/changed.txt")).trim();
  const importers = (target) => [...imports.keys()].filter((path) => imports.get(path).includes(target));
  return { affected: [...reach(changed, importers)] };
}
