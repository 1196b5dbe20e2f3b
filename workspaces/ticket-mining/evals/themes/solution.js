// Patterns stand in for a model's judgement, so that the eval can be checked without one.
const THEMES = Object.entries({
  billing: /charged|invoice|refund/i,
  login: /reset link|locked out|by text/i,
  shipping: /parcel|courier|tracking/i,
  speed: /seconds|freezes/i,
  privacy: /erase|never agreed|who saw/i,
});

export default async function solve() {
  const lines = (await Deno.readTextFile("data/tickets.jsonl")).trim().split("\n");
  const tickets = lines.map((line) => JSON.parse(line)).filter((ticket) => !ticket.merged_into);
  /** @type {Record<string, number>} */
  const counts = {};
  let surge, most = 0;
  for (const [theme, pattern] of THEMES) {
    const ofTheme = tickets.filter((ticket) => pattern.test(ticket.subject));
    counts[theme] = ofTheme.length;
    for (const [version, group] of Map.groupBy(ofTheme, (ticket) => ticket.version)) {
      if (group.length > most) [surge, most] = [{ theme, version }, group.length];
    }
  }
  await Deno.writeTextFile("data/themes.json", JSON.stringify({ counts, surge }));
  return { counts, surge };
}
