import { read } from "./read.js";

export default async function () {
  return { people: (await read()).length };
}
