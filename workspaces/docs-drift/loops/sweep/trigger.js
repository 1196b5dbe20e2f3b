import { repo } from "../../gitea.js";

/** The commits since the cursor that changed code. The first tick takes only the newest. */
export default async function ({ cursor }) {
  const [head] = await repo("/commits?limit=1");
  if (head.sha === cursor) return null;
  const commits = cursor ? (await repo(`/compare/${cursor}...${head.sha}`)).commits : [head];
  const items = commits.map(({ sha, commit, files }) => ({
    key: sha,
    message: commit.message,
    files: files.map((file) => file.filename).filter((name) => !name.endsWith(".md")),
  }));
  return { items: items.filter((item) => item.files.length), cursor: head.sha };
}
