import { read } from "./read.js";

export default async function ({ api }) {
  return { people: (await read(api)).length };
}
