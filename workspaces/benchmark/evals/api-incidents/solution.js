import { read } from "./read.js";

export default async function ({ api }) {
  const latest = (await read(api)).map((updates) => updates.at(-1));
  return { open: latest.filter((update) => update.state === "open").map(({ id }) => id) };
}
