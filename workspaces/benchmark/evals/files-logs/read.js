import { lines, walk } from "../shared/data.js";
import { gunzipSync } from "node:zlib";

/** Every error. */
export async function read() {
  const entries = [];
  for (const path of await walk("data/logs")) {
    const bytes = await Deno.readFile(path);
    const text = new TextDecoder().decode(path.endsWith(".gz") ? gunzipSync(bytes) : bytes);
    const service = path.match(/(\w+)\.log/)[1];
    for (const line of lines(text)) {
      entries.push({
        service,
        ...Object.fromEntries([...line.matchAll(/(\w+)=(\S+)/g)].map((pair) => pair.slice(1))),
      });
    }
  }
  return entries.filter((entry) => entry.level === "ERROR");
}
