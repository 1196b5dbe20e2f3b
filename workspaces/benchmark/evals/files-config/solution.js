import { saveJson } from "../shared/data.js";
import { read } from "./read.js";

export default async function () {
  await saveJson(
    "data/resolved.json",
    Object.fromEntries((await read()).map(({ key, value }) => [key, value])),
  );
}
