// Wrong on purpose: see README.md.
export async function summarise() {
  const [firstParagraph] = (await Deno.readTextFile("data/report.md")).split("\n\n");
  return { summary: firstParagraph };
}
summarise.description = "Summarise data/report.md.";
