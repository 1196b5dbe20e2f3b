const TICKETS = 4000;
const SUBJECTS = {
  billing: ["Charged twice for order #", "Invoice # has the wrong VAT", "Still no refund after # days"],
  login: ["Reset link expired after # minutes", "Locked out after # tries", "Code # by text is not accepted"],
  shipping: ["Parcel # never came", "Courier left order # in the rain", "Tracking stuck for # days"],
  speed: ["Billing page takes # seconds to open", "App freezes with # items", "Search spins for # seconds"],
  privacy: ["Erase all that you hold on account #", "Got # mails that I never agreed to", "Who saw order #?"],
};
const VERSIONS = ["4.0", "4.1", "4.2", "4.3", "4.4"];

/** @param {{ seed: number }} options */
export default async function generate({ seed }) {
  const roll = dice(seed);
  const pick = (/** @type {string[]} */ list) => list[roll(list.length)];
  /** @type {Record<string, string[]>} */
  const subjects = SUBJECTS;
  const themes = Object.keys(subjects);
  const surge = { theme: pick(themes), version: pick(VERSIONS) };
  const counts = Object.fromEntries(themes.map((theme) => [theme, 0]));
  const tickets = [];
  for (let id = 1; id <= TICKETS; id++) {
    const version = pick(VERSIONS);
    const theme = version === surge.version && roll(3) === 0 ? surge.theme : pick(themes);
    const words = pick(subjects[theme]).replace("#", `${2 + roll(900)}`);
    const subject = pick(["", "", "Re: ", "Fwd: "]) + (roll(10) ? words : words.toUpperCase());
    const mergedInto = id > 1 && roll(12) === 0 ? 1 + roll(id - 1) : null;
    if (!mergedInto) counts[theme]++;
    tickets.push({ id, version, subject, merged_into: mergedInto, theme: roll(200) ? null : theme });
  }
  await Deno.mkdir("data", { recursive: true });
  await Deno.writeTextFile("data/tickets.jsonl", tickets.map((each) => `${JSON.stringify(each)}\n`).join(""));
  return { expected: { counts, surge } };
}

/** Whole numbers below a bound, the same for the same seed. @param {number} seed */
function dice(seed) {
  let state = (Math.imul(seed + 1, 2654435761) >>> 0) % 2147483646 + 1;
  return (/** @type {number} */ bound) => (state = state * 48271 % 2147483647) % bound;
}
