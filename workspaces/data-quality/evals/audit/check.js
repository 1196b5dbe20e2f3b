/** @param {{ expected: Record<string, number[]> }} trial */
export default async function check({ expected }) {
  const audit = JSON.parse(await Deno.readTextFile("data/audit.json"));
  const reasons = Object.entries(expected).flatMap(([fault, records]) => {
    const planted = new Set(records), reported = new Set(audit[fault] ?? []);
    const missed = planted.difference(reported).size, sound = reported.difference(planted).size;
    return missed || sound ? [`${fault}: ${missed} missed, and ${sound} reported wrongly.`] : [];
  });
  if (reasons.length) throw new Error(reasons.join(" "));
}
