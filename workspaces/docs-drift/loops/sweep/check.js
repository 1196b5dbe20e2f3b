export default async function ({ output, work }) {
  if (output.startsWith("Nothing to do")) return { reported: [] };
  const headers = { authorization: `token ${Deno.env.get("NL_GITEA_TOKEN")}` };
  const response = await fetch(`${Deno.env.get("NL_REPO_API")}/issues?limit=50`, { headers });
  const reports = (await response.json()).filter((issue) => issue.body.includes(work.key));
  if (!reports.length) throw new Error(`No issue names commit ${work.key}.`);
  return { reported: reports.map((issue) => issue.html_url) };
}
