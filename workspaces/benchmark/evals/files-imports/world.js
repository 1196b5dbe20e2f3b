import { between, names, pick, shuffled, sometimes } from "../shared/chance.js";
import { saveJson } from "../shared/data.js";

const FORMS = [
  'import "PATH";',
  'import * as NAME from "PATH";',
  "export * from 'PATH';",
  'await import("PATH");',
];

/** Writes the project, and returns its entry point, one module to change, and who imports whom. */
export async function world() {
  const folders = names(4), paths = names(36).map((name) => `data/app/${pick(folders)}/${name}.js`);
  const used = between(24, 30), imports = new Map(paths.map((path) => [path, new Set()]));
  for (const [index, path] of paths.entries()) {
    if (index > 0 && index < used) imports.get(paths[between(0, index - 1)]).add(path);
    if (index >= used || sometimes(0.15)) imports.get(path).add(paths[between(0, Math.max(index - 1, 0))]);
  }
  const line = (target, index) =>
    pick(FORMS).replace("NAME", `part${index}`).replace("PATH", target.replace("data/app", ".."));
  for (const [path, targets] of imports) {
    const source = [...[...targets].map(line), `// ${line(pick(paths), 9)}`];
    await Deno.writeTextFile(path, shuffled(source).join("\n") + "\n");
  }
  await saveJson("data/app/package.json", { type: "module", main: paths[0].replace("data/app/", "") });
  return { entry: paths[0], changed: paths[used - 1], imports };
}
