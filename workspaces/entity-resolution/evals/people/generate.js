const PEOPLE = 900;
const GIVEN = [
  "José",
  "Anna",
  "Wei",
  "Chidi",
  "Zoë",
  "Omar",
  "Priya",
  "Lars",
  "Renée",
  "Tom",
  "Ines",
  "Yuki",
];
const FAMILY = ["García", "Müller", "Chen", "Okafor", "Smith", "Haddad", "Nair", "Lindqvist", "O'Neil"];

/** @param {string} name */
const unaccented = (name) => name.normalize("NFD").replace(/\p{M}/gu, "");

/** @param {{ seed: number }} options */
export default async function generate({ seed }) {
  const roll = dice(seed);
  /** @type {Record<string, Record<string, unknown>[]>} */
  const sets = { crm: [], shop: [], support: [] };
  const members = [];
  let given = 0, family = "", phone = "";
  for (let n = 0; n < PEOPLE; n++) {
    // Every tenth person lives with the one before: the same family name and phone.
    const housemate = n % 10 === 1;
    given = (given + 1 + roll(GIVEN.length - 1)) % GIVEN.length;
    if (!housemate) {
      [family, phone] = [
        FAMILY[roll(FAMILY.length)],
        `${200 + n % 700}55501${10 + roll(9) * 10 + Math.floor(n / 700)}`,
      ];
    }
    const name = GIVEN[given], mailbox = `${unaccented(name).toLowerCase()}${(n * 7919 + seed) % 10_007}`;
    const records = {
      crm: { name: `${name} ${family}`, email: `${mailbox}@example.com`, phone: `+1 ${phone}` },
      shop: {
        customer: unaccented(`${family}, ${name}`).toUpperCase(),
        tel: phone.replace(/(...)(...)(....)/, "($1) $2-$3"),
      },
      support: {
        from: `${name[0]}. ${family} <${mailbox.toUpperCase()}${roll(3) ? "" : "+help"}@Example.com>`,
      },
    };
    // Only the CRM has both keys, so a person who is not in it is in just one other set.
    const sources = roll(5)
      ? ["crm", "shop", "support"].filter((set) => set === "crm" || roll(3))
      : [roll(2) ? "shop" : "support"];
    const own = Object.entries(records).filter(([set]) => sources.includes(set));
    for (const [set, record] of own) sets[set].splice(roll(sets[set].length + 1), 0, record);
    members.push(own.map(([, record]) => record));
  }

  const ids = new Map();
  await Deno.mkdir("data", { recursive: true });
  for (const [set, records] of Object.entries(sets)) {
    records.forEach((record, index) => ids.set(record, `${set}-${index + 1}`));
    const numbered = records.map((record) => ({ id: ids.get(record), ...record }));
    await Deno.writeTextFile(`data/${set}.json`, JSON.stringify(numbered, null, 1));
  }
  return { expected: members.map((records) => records.map((record) => ids.get(record))) };
}

/** Whole numbers below a bound, the same for the same seed. @param {number} seed */
function dice(seed) {
  let state = (Math.imul(seed + 1, 2654435761) >>> 0) % 2147483646 + 1;
  return (/** @type {number} */ bound) => (state = state * 48271 % 2147483647) % bound;
}
