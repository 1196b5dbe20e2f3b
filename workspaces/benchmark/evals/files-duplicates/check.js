import { walk } from "../shared/data.js";
import { requireSame } from "../shared/same_answer.js";

export default async function ({ expected }) {
  const left = {};
  for (const path of await walk("data/archive")) left[path] = await Deno.readTextFile(path);
  requireSame(left, expected, "What is left of the archive");
}
