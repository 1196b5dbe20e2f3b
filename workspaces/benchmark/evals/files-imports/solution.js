import { reach } from "../shared/data.js";
import { read } from "./read.js";

export default async function () {
  const { entry, imports } = await read();
  const used = reach(entry, (path) => imports.get(path));
  return { unused: [...imports.keys()].filter((path) => !used.has(path)) };
}
