import { between, names, pick, times } from "../shared/chance.js";

/** Writes the archive, and returns its files, each marked `spare` or not. */
export async function world() {
  const folders = names(4), unused = names(80);
  const held = `data/archive/${folders.toSorted()[3]}/`;
  // Many texts have one length, so sizes alone cannot tell them apart.
  const files = names(20).flatMap((word) => {
    const text = `${word}\n`.repeat(between(3, 6));
    const paths = times(between(1, 4), () => `data/archive/${pick(folders)}/${unused.pop()}.txt`).sort();
    return paths.map((path, index) => ({ path, text, spare: index > 0 && !path.startsWith(held) }));
  });
  for (const { path, text } of files) await Deno.writeTextFile(path, text);
  await Deno.writeTextFile("data/legal-hold.txt", held + "\n");
  return files;
}
