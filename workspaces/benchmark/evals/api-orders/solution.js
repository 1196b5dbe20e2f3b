import { sum } from "../shared/data.js";
import { read } from "./read.js";

export default async function ({ api }) {
  const shipped = (await read(api)).filter((order) => order.status === "shipped");
  return { cents: sum(shipped, (order) => Math.round(order.total * 100)) };
}
