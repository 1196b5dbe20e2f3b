import { sum } from "../shared/data.js";
import { read } from "../files-duplicates/read.js";

export default async function () {
  const spare = await read();
  return { files: spare.length, bytes: sum(spare, (file) => file.text.length) };
}
