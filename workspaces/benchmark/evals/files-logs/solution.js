import { read } from "./read.js";

export default async function () {
  const errors = new Map((await read()).map((error) => [error.request, error]));
  let error = errors.get((await Deno.readTextFile("data/alert.txt")).trim());
  while (error.upstream) error = errors.get(error.upstream);
  return { service: error.service, code: error.code };
}
