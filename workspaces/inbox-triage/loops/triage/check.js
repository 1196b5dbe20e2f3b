// A check imports nothing that an agent could change, so it makes its own request.
export default async function ({ work }) {
  const headers = { authorization: `token ${Deno.env.get("NL_GITEA_TOKEN")}` };
  const response = await fetch(`${Deno.env.get("NL_REPO_API")}/issues/${work.key}`, { headers });
  const { state, labels } = await response.json();
  if (state !== "closed" && !labels?.length) throw new Error(`Issue ${work.key} is open, with no label.`);
  return { state, labels: labels.map((label) => label.name) };
}
