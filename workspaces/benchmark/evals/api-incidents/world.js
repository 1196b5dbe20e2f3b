import { between, names, pick, shuffled } from "../shared/chance.js";

function spellTime(minutes) {
  const [hours, zone] = pick([[0, "Z"], [9, "+09:00"], [-8, "-08:00"]]);
  return new Date(Date.UTC(2024, 2, 1, hours, minutes)).toISOString().replace(".000Z", zone);
}

/** Returns the feed, and each incident's state and the minutes of its finished outages. */
export function world() {
  const updates = [];
  const incidents = names(40, "inc-").map((id) => {
    const incident = { id, open: false, minutes: 0 };
    let now = between(0, 5000);
    for (let left = between(1, 4); left > 0; left--) {
      const gap = between(5, 200);
      now += gap;
      if (incident.open) incident.minutes += gap;
      incident.open = !incident.open;
      const state = incident.open ? "open" : "resolved";
      updates.push(`  <update incident="${id}"><state>${state}</state><at>${spellTime(now)}</at></update>\n`);
    }
    return incident;
  });
  const paths = ["/feed.xml", ...names(3).map((name) => `/archive/${name}.xml`)], mixed = shuffled(updates);
  const api = Object.fromEntries(paths.map((path, page) => {
    const link = paths[page + 1] ? `  <link rel="more" href="${paths[page + 1]}"/>\n` : "";
    const body = `<feed>\n${mixed.filter((_, index) => index % 4 === page).join("")}${link}</feed>\n`;
    return [path, { headers: { "content-type": "application/xml" }, body }];
  }));
  return { api, incidents };
}
