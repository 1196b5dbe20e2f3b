/** @param {string} set @returns {Promise<Record<string, string>[]>} */
const read = async (set) => JSON.parse(await Deno.readTextFile(`data/${set}.json`));

/** @param {string} text */
const byEmail = (text) => text.toLowerCase().replace(/.*<|>|\+[^@]*/g, "");

/** A phone alone would merge a household. @param {string} phone @param {string} givenName */
const byPhone = (phone, givenName) =>
  phone.replace(/\D/g, "").slice(-10) + givenName.normalize("NFD").toLowerCase().replace(/[^a-z]/g, "");

export default async function solve() {
  /** @type {Map<string, string[]>} */
  const people = new Map();
  /** @param {string} id @param {string[]} keys */
  const add = (id, ...keys) => {
    const person = people.get(keys[0]) ?? [];
    person.push(id);
    for (const key of keys) people.set(key, person);
  };
  for (const { id, name, email, phone } of await read("crm")) {
    add(id, byEmail(email), byPhone(phone, name.split(" ")[0]));
  }
  for (const { id, customer, tel } of await read("shop")) add(id, byPhone(tel, customer.split(", ")[1]));
  for (const { id, from } of await read("support")) add(id, byEmail(from));
  const lists = [...new Set(people.values())];
  await Deno.writeTextFile("data/people.json", JSON.stringify(lists));
  return `${lists.length} people`;
}
