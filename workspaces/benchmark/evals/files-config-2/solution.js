import { read } from "../files-config/read.js";

export default async function () {
  return Object.fromEntries((await read()).map(({ key, source }) => [key, source]));
}
