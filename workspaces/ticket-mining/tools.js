/** @typedef {{ subject: string, version: string, merged_into: number | null, theme: string | null }} Ticket */
/** @typedef {{ subjects: string[], theme: string[] }} Labelled */

/** Tickets that differ only in numbers, case and "Re:" get the same subject. @returns {Promise<Ticket[]>} */
async function readTickets() {
  const lines = (await Deno.readTextFile("data/tickets.jsonl")).trim().split("\n");
  return lines.map((line) => JSON.parse(line)).filter((ticket) => !ticket.merged_into).map((ticket) => ({
    ...ticket,
    subject: ticket.subject.toLowerCase().replace(/^(re|fwd): /, "").replace(/\d+/g, "N"),
  }));
}

export async function listSubjects() {
  return { subjects: [...new Set((await readTickets()).map((ticket) => ticket.subject))] };
}
listSubjects.description = "List the distinct subjects of the tickets, less duplicates.";

/** @param {Labelled} context */
export async function compareWithKnown({ subjects, theme }) {
  const wrong = (await readTickets())
    .filter((ticket) => ticket.theme && ticket.theme !== theme[subjects.indexOf(ticket.subject)])
    .map((ticket) => `"${ticket.subject}" is about ${ticket.theme}.`);
  if (wrong.length) throw new Error([...new Set(wrong)].join(" "));
}
compareWithKnown.description = "Reject labels that contradict the tickets whose theme is known.";

/** @param {Labelled} context */
export async function saveThemes({ subjects, theme: themes }) {
  const byTheme = Map.groupBy(await readTickets(), (ticket) => themes[subjects.indexOf(ticket.subject)]);
  const counts = Object.fromEntries([...byTheme].map(([theme, tickets]) => [theme, tickets.length]));
  const cells = [...byTheme].flatMap(([theme, tickets]) =>
    [...Map.groupBy(tickets, (ticket) => ticket.version)].map(([version, { length }]) => (
      { theme, version, share: length / tickets.length }
    ))
  );
  const [{ theme, version }] = cells.toSorted((a, b) => b.share - a.share);
  await Deno.writeTextFile("data/themes.json", JSON.stringify({ counts, surge: { theme, version } }));
}
saveThemes.description = "Count the tickets by theme, find the surge, and save data/themes.json.";
