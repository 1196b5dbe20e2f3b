import { read } from "./read.js";

export default async function () {
  return { unpaid: (await read()).map((invoice) => invoice.id) };
}
