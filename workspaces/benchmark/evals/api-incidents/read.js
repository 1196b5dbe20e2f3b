/** Each incident's updates, oldest first. */
export async function read(api) {
  const updates = [];
  for (let path = "/feed.xml"; path;) {
    const xml = await (await fetch(api + path)).text();
    for (const [, id, state, at] of xml.matchAll(/incident="(.*?)"><state>(.*?)<\/state><at>(.*?)</g)) {
      updates.push({ id, state, at });
    }
    path = xml.match(/rel="more" href="(.*?)"/)?.[1];
  }
  updates.sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
  return [...Map.groupBy(updates, (update) => update.id).values()];
}
