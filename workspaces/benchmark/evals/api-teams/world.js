import { between, names, pick, shuffled } from "../shared/chance.js";

export function world() {
  const people = names(70).map((login) => ({ login, role: pick(["engineer", "designer", "analyst"]) }));
  const [current, former] = [people.slice(0, 60), people.slice(60)];
  const teams = names(16).map((name, index) => ({
    name,
    archived: index === 13,
    members: shuffled(index < 13 ? current : former).slice(0, between(3, 7)),
    teams: [],
  }));
  const adopt = (parent, child) => teams[parent].teams.push(`{{ api }}/teams/${teams[child].name}`);
  for (let index = 1; index < teams.length; index++) adopt(index > 13 ? 13 : between(0, index - 1), index);
  adopt(13, 12);
  const api = Object.fromEntries(teams.map((team) => [`/teams/${team.name}`, { body: team }]));
  api["/org"] = { body: { name: "Example", top_team: `{{ api }}/teams/${teams[0].name}` } };
  return { api, people: [...new Set(teams.slice(0, 13).flatMap((team) => team.members))] };
}
