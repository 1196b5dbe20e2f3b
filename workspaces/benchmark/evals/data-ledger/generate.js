import { world } from "./world.js";

export default async function () {
  return { expected: { unpaid: (await world()).map((invoice) => invoice.id) } };
}
