import { readJson } from "../shared/data.js";
import { requireSame } from "../shared/same_answer.js";

export default async function ({ expected }) {
  requireSame(await readJson("data/resolved.json"), expected, "data/resolved.json");
}
