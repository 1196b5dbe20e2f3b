import { between, names, pick, shuffled, sometimes, times } from "../shared/chance.js";
import { gzipSync } from "node:zlib";

/** Writes the logs, and returns every error and one chain of them, from its root to the alert. */
export async function world() {
  const services = names(4), requests = names(1500, "r-");
  const entry = (level) => ({
    level,
    service: pick(services),
    request: requests.pop(),
    code: `E${between(100, 999)}`,
  });
  const chains = times(30, () => times(between(4, 6), () => entry("ERROR")));
  for (const chain of chains) chain.slice(1).forEach((error, index) => error.upstream = chain[index].request);
  // The root of the alert is always in a compressed file.
  chains[0][0].old = true;
  const entries = shuffled([...chains.flat(), ...times(1200, () => entry(pick(["INFO", "INFO", "WARN"])))]);
  const fileOf = ({ service, old }) => `data/logs/${service}.log${old || sometimes(0.4) ? ".1.gz" : ""}`;
  for (const [path, group] of Map.groupBy(entries, fileOf)) {
    const text = group.map(line).join("");
    await Deno.writeFile(path, path.endsWith(".gz") ? gzipSync(text) : new TextEncoder().encode(text));
  }
  return { errors: chains.flat(), chain: chains[0] };
}

function line({ level, request, code, upstream }) {
  const rest = level !== "ERROR"
    ? pick(['msg="ok"', 'msg="recovered from ERROR"'])
    : upstream
    ? `upstream=${upstream}`
    : `code=${code}`;
  return `level=${level} request=${request} ${rest}\n`;
}
