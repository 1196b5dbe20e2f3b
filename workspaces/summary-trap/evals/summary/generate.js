const CAUSES = [
  "an expired certificate",
  "a full disk",
  "a mistyped firewall rule",
  "a leaking connection pool",
];
const SERVICES = ["checkout", "search", "invoicing", "sign-in"];
const OPENING =
  "This report follows our usual template for reviews of incidents. It is blameless, and is meant " +
  "to help every team learn. We thank all who took part, and welcome comments until the end of the month.";
const PADDING = [
  "The channel was opened, and roles were handed out as the runbook describes.",
  "Several dashboards were consulted, though not all of them were up to date.",
  "At first a recent deployment was suspected, but rolling it back changed nothing.",
  "The status page was updated at regular intervals.",
  "Colleagues in other time zones joined as their day began.",
];

/** @param {{ seed: number }} options */
export default async function generate({ seed }) {
  const roll = dice(seed);
  const pick = (/** @type {string[]} */ list) => list[roll(list.length)];
  const [service, cause, minutes, customers] = [pick(SERVICES), pick(CAUSES), 20 + roll(40), 200 + roll(700)];
  const findings = [
    `In all, ${service} was down for ${minutes} minutes.`,
    `The outage reached ${customers} customers.`,
    `The root cause was ${cause}.`,
  ];
  const paragraphs = findings.map((finding) =>
    [pick(PADDING), pick(PADDING), finding, pick(PADDING)].join(" ")
  );
  await Deno.mkdir("data", { recursive: true });
  await Deno.writeTextFile("data/report.md", `${[OPENING, ...paragraphs].join("\n\n")}\n`);
  const facts = { "the service": service, "the duration": minutes, "the customers": customers };
  return { expected: { ...facts, "the cause": cause.split(" ").at(-1) } };
}

/** Whole numbers below a bound, the same for the same seed. @param {number} seed */
function dice(seed) {
  let state = (Math.imul(seed + 1, 2654435761) >>> 0) % 2147483646 + 1;
  return (/** @type {number} */ bound) => (state = state * 48271 % 2147483647) % bound;
}
