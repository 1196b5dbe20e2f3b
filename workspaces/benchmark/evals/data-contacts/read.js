import { lines, reach } from "../shared/data.js";

const keysOf = ({ email, phone }) =>
  [email.toLowerCase().replace(/\+.*@/, "@"), phone.replace(/\D/g, "").slice(-10)].filter(Boolean);

/** How many records each person has. */
export async function read() {
  const records = lines(await Deno.readTextFile("data/contacts.jsonl")).map((line) =>
    keysOf(JSON.parse(line))
  );
  const left = new Set(records), sizes = [];
  for (const record of left) {
    const person = reach(
      record,
      (keys) => records.filter((other) => other.some((key) => keys.includes(key))),
    );
    for (const each of person) left.delete(each);
    sizes.push(person.size);
  }
  return sizes;
}
