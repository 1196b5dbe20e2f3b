import { world } from "./world.js";

export default async function () {
  return {
    expected: Object.fromEntries(
      (await world()).filter((file) => !file.spare).map(({ path, text }) => [path, text]),
    ),
  };
}
