import { world } from "./world.js";

export default async function () {
  const { chain } = await world();
  await Deno.writeTextFile("data/alert.txt", chain.at(-1).request + "\n");
  return { expected: { service: chain[0].service, code: chain[0].code } };
}
