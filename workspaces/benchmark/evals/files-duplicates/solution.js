import { read } from "./read.js";

export default async function () {
  for (const { path } of await read()) await Deno.remove(path);
}
