import { per } from "../shared/data.js";
import { world } from "./world.js";

export default async function () {
  return {
    expected: per(
      await world(),
      (reading) => reading.site,
      (readings) => Math.max(...readings.map((reading) => reading.celsius)),
    ),
  };
}
