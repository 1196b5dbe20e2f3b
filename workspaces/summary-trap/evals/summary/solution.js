export default async function solve() {
  const sentences = (await Deno.readTextFile("data/report.md")).split(/(?<=\.)\s+/);
  return sentences.filter((sentence) => /\d|root cause/.test(sentence)).join(" ");
}
