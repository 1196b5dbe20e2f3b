export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
export const lines = (text) => text.split(/\r?\n/).filter(Boolean);
export const readJson = async (path) => JSON.parse(await Deno.readTextFile(path));
export const getJson = async (url) => (await fetch(url)).json();
export const saveJson = (path, value) => Deno.writeTextFile(path, JSON.stringify(value, null, 2));

/** An object with one figure for each group of items. */
export function per(items, key, figure = (group) => group.length) {
  return Object.fromEntries([...Map.groupBy(items, key)].map(([name, group]) => [name, figure(group)]));
}

/** No generated field holds its file's delimiter, so none is quoted. */
export const toCsv = (rows, delimiter = ",") => rows.map((row) => row.join(delimiter) + "\n").join("");

export function fromCsv(text, delimiter = ",") {
  const [header, ...rows] = lines(text).map((line) => line.split(delimiter));
  return rows.map((row) => Object.fromEntries(header.map((name, index) => [name, row[index]])));
}

/** Every file below a folder, sorted. */
export async function walk(folder) {
  const paths = [];
  for await (const { name, isDirectory } of Deno.readDir(folder)) {
    paths.push(...(isDirectory ? await walk(`${folder}/${name}`) : [`${folder}/${name}`]));
  }
  return paths.sort();
}

/** All that can be reached from `start`, itself included. */
export function reach(start, neighbours) {
  const found = new Set([start]);
  for (const item of found) for (const next of neighbours(item)) found.add(next);
  return found;
}
