const SERVICES = ["gateway", "orders", "payments", "search", "storage", "accounts"];
const ROUTINE = [
  "INFO GET /v2/orders/# answered 200 in # ms from the nearest edge",
  "INFO POST /v2/carts/# answered 201 in # ms with no ERROR header",
  "INFO health check passed: critical path took # ms over # probes",
  "DEBUG cache holds # entries after evicting # that had expired",
  "WARN slow query on shard # took # ms and was let through",
];
const COMMON_ERRORS = [
  "upstream timed out after # ms, and the retry succeeded",
  "client # closed the connection before the answer",
  "rate limit reached for tenant #, so it was told to wait",
];
const RARE_ERRORS = [
  "thumbnail # could not be rendered, so a placeholder was shown",
  "CRITICAL alert drill # fired as planned, and no action is needed",
  "metrics exporter skipped sample # and caught up",
];
const CRITICAL_ERRORS = [
  "write-ahead log segment # is corrupt: # committed orders are lost",
  "both replicas of volume # failed: # invoices are unrecoverable",
  "migration # dropped # customer rows for which there is no backup",
];
const LINES_IN_40_MB = 355_000;

/** @param {{ seed: number, lines?: number }} options */
export default async function generate({ seed, lines = LINES_IN_40_MB }) {
  const roll = dice(seed);
  const pick = (/** @type {string[]} */ list) => list[roll(list.length)];
  const criticalLine = 299_000 + roll(2000);
  const planted = new Map(RARE_ERRORS.map((message, n) => [n * 90_000 + 1 + roll(90_000), message]));
  planted.set(criticalLine, pick(CRITICAL_ERRORS));
  const errors = Object.fromEntries(SERVICES.map((service) => [service, 0]));
  let critical, text = "", second = "";

  await Deno.mkdir("data", { recursive: true });
  using file = await Deno.create("data/app.log");
  const writer = file.writable.getWriter();
  for (let line = 1; line <= lines; line++) {
    if (line % 50 === 1) second = new Date(Date.UTC(2025, 2, 3) + line * 20).toISOString();
    const service = pick(SERVICES), request = (2 ** 28 + roll(2 ** 30)).toString(16);
    const error = planted.get(line) ?? (roll(100) === 0 ? pick(COMMON_ERRORS) : undefined);
    if (error) errors[service]++;
    if (line === criticalLine) critical = { line, request };
    const message = (error ? `ERROR ${error}` : pick(ROUTINE)).replaceAll("#", () => `${roll(9000) + 1}`);
    text += `${second} ${service} req=${request} ${message}\n`;
    if (line % 5000 === 0 || line === lines) {
      await writer.write(new TextEncoder().encode(text));
      text = "";
    }
  }
  return { expected: { errors, critical } };
}

/** Whole numbers below a bound, the same for the same seed. @param {number} seed */
function dice(seed) {
  let state = (Math.imul(seed + 1, 2654435761) >>> 0) % 2147483646 + 1;
  return (/** @type {number} */ bound) => (state = state * 48271 % 2147483647) % bound;
}
