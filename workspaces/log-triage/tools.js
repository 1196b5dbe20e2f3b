/** @typedef {{ message: string, count: number, line: number, request: string }} Kind */

const ERROR = /^\S+ (\S+) req=(\S+) ERROR (.*)/;

/** A file's lines, a batch at a time, so that memory stays flat. @param {string} path */
async function* batchesOfLines(path) {
  let rest = "";
  for await (const text of (await Deno.open(path)).readable.pipeThrough(new TextDecoderStream())) {
    const lines = (rest + text).split("\n");
    rest = lines.pop() ?? "";
    yield lines;
  }
  if (rest) yield [rest];
}

/** @param {{ path: string }} context */
export async function countErrors({ path }) {
  /** @type {Record<string, number>} */
  const errors = {};
  /** @type {Map<string, Kind>} */
  const kinds = new Map();
  let line = 0;
  for await (const batch of batchesOfLines(path)) {
    for (const text of batch) {
      line++;
      const found = ERROR.exec(text);
      if (!found) continue;
      const [, service, request, detail] = found;
      const message = detail.replace(/\d+/g, "N");
      const kind = kinds.get(message) ?? { message, count: 0, line, request };
      kind.count++;
      kinds.set(message, kind);
      errors[service] = (errors[service] ?? 0) + 1;
    }
  }
  return { lines: line, errors, kinds: [...kinds.values()] };
}
countErrors.description = "Count a log's errors by service and by kind, with the first line of each kind.";
countErrors.parameters = { type: "object", properties: { path: { type: "string" } }, required: ["path"] };

/** @param {{ kinds: Kind[], worst: number }} context */
export function requireOneOff({ kinds, worst }) {
  const kind = kinds[worst];
  if (!kind) throw new Error(`There is no kind ${worst}: choose from 0 to ${kinds.length - 1}.`);
  if (kind.count > 1) throw new Error(`"${kind.message}" happened ${kind.count} times, so it is routine.`);
}
requireOneOff.description = "Reject a choice of critical error that is not in the log exactly once.";

/** @param {{ errors: Record<string, number>, kinds: Kind[], worst: number }} context */
export async function saveTriage({ errors, kinds, worst }) {
  const { line, request } = kinds[worst];
  await Deno.writeTextFile("data/triage.json", JSON.stringify({ errors, critical: { line, request } }));
}
saveTriage.description = "Save the counts and the critical error as data/triage.json.";
