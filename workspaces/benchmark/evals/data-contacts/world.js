import { between, names, pick, shuffled, sometimes, times } from "../shared/chance.js";

const spellEmail = (name) =>
  pick([name, name.toUpperCase(), `${name}+${pick(["shop", "news"])}`]) + "@example.com";
const spellPhone = (digits) =>
  digits.replace(/(...)(...)/, pick(["$1$2", "($1) $2-", "+1 $1 $2 ", "$1.$2."]));

/** Writes the records, and returns how many each person has. */
export async function world() {
  const people = names(between(120, 180)).map((name, number) =>
    // Each record shares only its address, or only its number, with the one before.
    times(pick([1, 1, 2, 3, 4, between(5, 12)]), (index) => ({
      email: spellEmail(`${name}${Math.floor(index / 2)}`),
      phone: index === 0 && sometimes(0.4)
        ? ""
        : spellPhone(String(4155500000 + number * 100 + Math.ceil(index / 2))),
    }))
  );
  const records = shuffled(people.flat()).map((record, id) => JSON.stringify({ id, ...record }) + "\n");
  await Deno.writeTextFile("data/contacts.jsonl", records.join(""));
  return people.map((records) => records.length);
}
