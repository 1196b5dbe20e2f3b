import { sum } from "../shared/data.js";
import { read } from "../api-incidents/read.js";

export default async function ({ api }) {
  const outages = (await read(api)).flatMap((updates) =>
    updates.flatMap(({ state, at }, index) =>
      state === "resolved" ? Date.parse(at) - Date.parse(updates[index - 1].at) : []
    )
  );
  return { minutes: sum(outages, (milliseconds) => milliseconds / 60_000) };
}
