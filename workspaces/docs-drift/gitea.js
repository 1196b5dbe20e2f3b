/** Call the API of the repository that NL_REPO_API names. */
export async function repo(path, method = "GET", body = undefined) {
  const response = await fetch(Deno.env.get("NL_REPO_API") + path, {
    method,
    headers: { authorization: `token ${Deno.env.get("NL_GITEA_TOKEN")}`, "content-type": "application/json" },
    body: body && JSON.stringify(body),
  });
  if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${await response.text()}`);
  return response.json();
}

/** Every page of a list. The path must have a query. */
export async function all(path) {
  const found = [];
  for (let page = 1;; page++) {
    const batch = await repo(`${path}&limit=50&page=${page}`);
    if (!batch.length) return found;
    found.push(...batch);
  }
}
