import { per } from "../shared/data.js";
import { read } from "../api-orders/read.js";

export default async function ({ api }) {
  return per(await read(api), (order) => order.status);
}
