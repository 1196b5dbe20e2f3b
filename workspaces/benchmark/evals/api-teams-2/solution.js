import { per } from "../shared/data.js";
import { read } from "../api-teams/read.js";

export default async function ({ api }) {
  return per(await read(api), (person) => person.role);
}
