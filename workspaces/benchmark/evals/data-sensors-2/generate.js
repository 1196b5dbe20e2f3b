import { per } from "../shared/data.js";
import { world } from "../data-sensors/world.js";

export default async function () {
  return {
    expected: per((await world()).filter((reading) => reading.celsius < 10), (reading) => reading.site),
  };
}
