import { per } from "../shared/data.js";
import { world } from "../files-logs/world.js";

export default async function () {
  return { expected: per((await world()).errors, (error) => error.service) };
}
