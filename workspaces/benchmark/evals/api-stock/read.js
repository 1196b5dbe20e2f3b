import { fromCsv, getJson } from "../shared/data.js";

/** The items that are short. */
export async function read(api) {
  let job;
  do job = await getJson(`${api}/exports/stock`); while (job.state !== "ready");
  return fromCsv(await (await fetch(job.url)).text())
    .map((item) => ({ ...item, short: item.minimum - item.on_hand - item.on_order }))
    .filter((item) => item.short > 0 && item.discontinued === "false");
}
