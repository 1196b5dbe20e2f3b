// The check of most tasks: the answer must equal the one that generate.js worked out before it made the mess.

/** The JSON object that ends last in a reply, whatever prose or fences surround it. */
function answerIn(output) {
  if (typeof output !== "string") return output;
  const text = output.slice(-20_000, output.lastIndexOf("}") + 1);
  for (const { index } of text.matchAll(/\{/g)) {
    try {
      return JSON.parse(text.slice(index));
    } catch {
      continue;
    }
  }
  throw new Error("The reply does not end with a JSON object.");
}

/** Every list in these tasks is a set, so order counts for nothing. */
function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical).sort()}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  return `{${Object.keys(value).sort().map((key) => `"${key}":${canonical(value[key])}`)}}`;
}

/** The reason names what is wrong and not what is right, since a builder may get to read it. */
export function requireSame(actual, expected, what) {
  const keys = new Set([...Object.keys(expected), ...Object.keys(actual ?? {})]);
  const wrong = [...keys].filter((key) => canonical(actual?.[key]) !== canonical(expected[key]));
  if (wrong.length) throw new Error(`${what} is wrong in: ${wrong.slice(0, 10).join(", ")}.`);
}

export default function ({ output, expected }) {
  requireSame(answerIn(output), expected, "The answer");
}
