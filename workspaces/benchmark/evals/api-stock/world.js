import { between, names, pick, shuffled, times } from "../shared/chance.js";
import { toCsv } from "../shared/data.js";

/** Returns the API, and the items that are `short`. */
export function world() {
  const suppliers = names(3), file = `/downloads/${names(1)[0]}.csv`;
  const items = names(40, "sku-").map((sku, index) => {
    const short = index < 9 ? between(1, 20) : -between(0, 20),
      on_order = between(1, 10),
      on_hand = between(25, 60);
    return {
      sku,
      supplier: pick(suppliers),
      on_hand,
      on_order,
      minimum: on_hand + on_order + short,
      discontinued: index < 2,
      short,
    };
  });
  const columns = shuffled(["sku", "supplier", "on_hand", "on_order", "minimum", "discontinued"]);
  const rows = shuffled(items).map((item) => columns.map((column) => item[column]));
  const api = {
    "/exports/stock": [
      ...times(between(1, 2), () => ({ status: 202, body: { state: "running" } })),
      { body: { state: "ready", url: `{{ api }}${file}` } },
    ],
    [file]: { headers: { "content-type": "text/csv" }, body: toCsv([columns, ...rows]) },
    "POST /purchase-orders": { status: 201, body: { accepted: true } },
  };
  return { api, items: items.filter((item) => item.short > 0 && !item.discontinued) };
}
