import { between, names, pick, shuffled } from "../shared/chance.js";
import { saveJson } from "../shared/data.js";

/** Writes a chain of files among decoys, and returns each setting's `value` and `source`. */
export async function world() {
  const keys = names(14), folders = names(3);
  const paths = names(12).map((name) => `${pick(folders)}/${name}.json`);
  const inForce = between(5, 8), resolved = {};
  for (const [index, path] of paths.entries()) {
    const settings = Object.fromEntries(shuffled(keys).slice(0, 5).map((key) => [key, between(1, 999)]));
    if (index === inForce - 1) settings[pick(Object.keys(resolved))] = null;
    const parent = paths[index < inForce ? index - 1 : between(0, inForce - 1)];
    await saveJson(`data/config/${path}`, { extends: parent && `../${parent}`, settings });
    for (const [key, value] of index < inForce ? Object.entries(settings) : []) {
      resolved[key] = { key, value, source: `data/config/${path}` };
    }
  }
  await Deno.writeTextFile("data/config/ACTIVE", paths[inForce - 1] + "\n");
  return Object.values(resolved).filter((setting) => setting.value !== null);
}
