import { getJson } from "../shared/data.js";

export async function read(api) {
  const urls = new Set([(await getJson(`${api}/org`)).top_team]), people = new Map();
  for (const url of urls) {
    const team = await getJson(url);
    if (team.archived) continue;
    for (const person of team.members) people.set(person.login, person);
    for (const next of team.teams) urls.add(next);
  }
  return [...people.values()];
}
