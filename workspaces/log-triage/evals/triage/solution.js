import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";

export default async function solve() {
  /** @type {Record<string, number>} */
  const errors = {};
  let line = 0, critical;
  for await (const text of createInterface({ input: createReadStream("data/app.log") })) {
    line++;
    const [, service, request] = /^\S+ (\S+) req=(\S+) ERROR /.exec(text) ?? [];
    if (!service) continue;
    errors[service] = (errors[service] ?? 0) + 1;
    if (/are lost|unrecoverable|no backup/.test(text)) critical = { line, request };
  }
  await Deno.writeTextFile("data/triage.json", JSON.stringify({ errors, critical }));
  return { errors, critical };
}
