import { readJson, walk } from "../shared/data.js";
import { dirname, join } from "node:path";

export async function read() {
  const imports = new Map();
  for (const path of (await walk("data/app")).filter((path) => path.endsWith(".js"))) {
    const source = (await Deno.readTextFile(path)).replace(/^\/\/.*/gm, "");
    imports.set(
      path,
      [...source.matchAll(/["'](\..*?)["']/g)].map(([, target]) => join(dirname(path), target)),
    );
  }
  return { entry: `data/app/${(await readJson("data/app/package.json")).main}`, imports };
}
