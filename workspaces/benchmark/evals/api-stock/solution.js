import { read } from "./read.js";

export default async function ({ api }) {
  for (const { sku, short } of await read(api)) {
    await fetch(`${api}/purchase-orders`, { method: "POST", body: JSON.stringify({ sku, units: short }) });
  }
}
