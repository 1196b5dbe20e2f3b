import { readJson } from "../shared/data.js";
import { dirname, join } from "node:path";

async function resolve(source) {
  const file = await readJson(source);
  const inherited = file.extends ? await resolve(join(dirname(source), file.extends)) : {};
  const own = Object.entries(file.settings).map(([key, value]) => [key, { key, value, source }]);
  return { ...inherited, ...Object.fromEntries(own) };
}

export async function read() {
  const active = (await Deno.readTextFile("data/config/ACTIVE")).trim();
  return Object.values(await resolve(`data/config/${active}`)).filter((setting) => setting.value !== null);
}
