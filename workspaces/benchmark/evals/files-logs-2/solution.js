import { per } from "../shared/data.js";
import { read } from "../files-logs/read.js";

export default async function () {
  return per(await read(), (error) => error.service);
}
