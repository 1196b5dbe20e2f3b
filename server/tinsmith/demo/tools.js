import { Buffer } from "node:buffer";

const API = "https://forge.example.com/api/v1";

/** @param {string} method @param {string} path @param {object} [body] */
async function forge(method, path, body) {
  const response = await fetch(API + path, {
    method,
    headers: {
      Authorization: `Bearer ${Deno.env.get("NL_FORGE_TOKEN")}`,
      "Content-Type": "application/json",
    },
    body: body && JSON.stringify(body),
  });
  if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${await response.text()}`);
  return response.json();
}

/** @param {string} org @param {string} repo */
const repoPath = (org, repo) => `/repos/${encodeURIComponent(org)}/${encodeURIComponent(repo)}`;

/** @param {string} org */
async function teamHandles(org) {
  const handles = new Set();
  for (let page = 1;; page++) {
    const teams = await forge("GET", `/orgs/${encodeURIComponent(org)}/teams?page=${page}`);
    if (!teams.length) return handles;
    for (const team of teams) handles.add(`@${org}/${team.name}`.toLowerCase());
  }
}

/** @param {string} org @param {string} repo */
async function filePaths(org, repo) {
  const paths = [];
  for (let page = 1;; page++) {
    const { tree, truncated } = await forge(
      "GET",
      `${repoPath(org, repo)}/git/trees/main?recursive=true&page=${page}`,
    );
    for (const entry of tree ?? []) if (entry.type === "blob") paths.push(entry.path);
    if (!truncated || !tree?.length) return paths;
  }
}

/** @param {string} org @param {string} repo */
async function codeowners(org, repo) {
  const { content, sha } = await forge("GET", `${repoPath(org, repo)}/contents/CODEOWNERS`);
  return { text: Buffer.from(content, "base64").toString(), sha };
}

/** @param {{org: string, repo: string}} repository */
export async function findOrphanedFiles({ org, repo }) {
  const [teams, paths, { text }] = await Promise.all([
    teamHandles(org),
    filePaths(org, repo),
    codeowners(org, repo),
  ]);
  const rules = text.split("\n").map((line) => line.trim().split(/\s+/)).filter(([first]) =>
    first && first[0] !== "#"
  );
  return rules.flatMap(([pattern, ...owners]) => {
    const gone = owners.filter((owner) => owner.includes("/") && !teams.has(owner.toLowerCase()));
    const owned = paths.filter((path) => new RegExp(`^${pattern}$`).test(path));
    return gone.flatMap((team) => owned.map((path) => ({ path, team })));
  });
}
findOrphanedFiles.description = "List the files that CODEOWNERS gives to a team that no longer exists.";
findOrphanedFiles.parameters = {
  type: "object",
  properties: { org: { type: "string" }, repo: { type: "string" } },
  required: ["org", "repo"],
};

/** @param {{org: string, repo: string, from: string, to: string}} change */
export async function proposeOwner({ org, repo, from, to }) {
  const { text, sha } = await codeowners(org, repo);
  const changed = text.replace(/\S+/g, (word) => (word === from ? to : word));
  if (changed === text) throw new Error(`CODEOWNERS does not name ${from}`);
  const title = `Hand ${from}'s files to ${to}`;
  const head = `owners/${from.split("/").pop()}`;
  const content = Buffer.from(changed).toString("base64");
  await forge("PUT", `${repoPath(org, repo)}/contents/CODEOWNERS`, {
    content,
    sha,
    new_branch: head,
    message: title,
  });
  const pull = await forge("POST", `${repoPath(org, repo)}/pulls`, { title, head, base: "main" });
  return { number: pull.number, title: pull.title };
}
proposeOwner.description = "Open a pull request that replaces one owner in CODEOWNERS with another.";
proposeOwner.parameters = {
  type: "object",
  properties: {
    org: { type: "string" },
    repo: { type: "string" },
    from: { type: "string", description: "Like @org/team" },
    to: { type: "string", description: "Like @org/team" },
  },
  required: ["org", "repo", "from", "to"],
};
