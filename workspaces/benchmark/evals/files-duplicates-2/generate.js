import { sum } from "../shared/data.js";
import { world } from "../files-duplicates/world.js";

export default async function () {
  const spare = (await world()).filter((file) => file.spare);
  return { expected: { files: spare.length, bytes: sum(spare, (file) => file.text.length) } };
}
