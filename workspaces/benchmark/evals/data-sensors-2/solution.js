import { per } from "../shared/data.js";
import { read } from "../data-sensors/read.js";

export default async function () {
  return per((await read()).filter((reading) => reading.celsius < 10), (reading) => reading.site);
}
