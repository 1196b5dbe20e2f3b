import { per } from "../shared/data.js";
import { read } from "./read.js";

export default async function () {
  return per(
    await read(),
    (reading) => reading.site,
    (readings) => Math.max(...readings.map((reading) => reading.celsius)),
  );
}
