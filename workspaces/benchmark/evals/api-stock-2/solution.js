import { per, sum } from "../shared/data.js";
import { read } from "../api-stock/read.js";

export default async function ({ api }) {
  return per(await read(api), (item) => item.supplier, (each) => sum(each, (item) => item.short));
}
