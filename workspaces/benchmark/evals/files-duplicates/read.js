import { walk } from "../shared/data.js";

/** The spare copies. */
export async function read() {
  const held = (await Deno.readTextFile("data/legal-hold.txt")).trim();
  const seen = new Set(), spare = [];
  for (const path of await walk("data/archive")) {
    const text = await Deno.readTextFile(path);
    if (seen.has(text) && !path.startsWith(held)) spare.push({ path, text });
    seen.add(text);
  }
  return spare;
}
