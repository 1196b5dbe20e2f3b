import { repo } from "./gitea.js";

export async function readFile({ path }) {
  const { content } = await repo(`/contents/${path.split("/").map(encodeURIComponent).join("/")}`);
  return new TextDecoder().decode(Uint8Array.fromBase64(content));
}
readFile.description = "The text of a file on the default branch.";
readFile.parameters = { type: "object", properties: { path: { type: "string" } }, required: ["path"] };

export async function reportDrift({ title, body }) {
  return (await repo("/issues", "POST", { title: `Docs drift: ${title}`, body })).number;
}
reportDrift.description = "Open an issue about documentation that the code contradicts. Gives its number.";
reportDrift.parameters = {
  type: "object",
  properties: { title: { type: "string" }, body: { type: "string" } },
  required: ["title", "body"],
};
