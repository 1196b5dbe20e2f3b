// The `node:` modules that code may import. Each is loaded when first asked for.

import { timerFunctions } from "./clock.js";
import { unavailable } from "./errors.js";
import { createNodeCrypto } from "./node_crypto.js";
import { createNodeFiles } from "./node_files.js";
import { getRandomValues } from "./random.js";
import { watch } from "./realm.js";

export const USE_FETCH = "Reach APIs with fetch.";
export const NO_PROGRAMS = "No other program can be started: do the work in JavaScript.";
export const NO_THREADS = "Use Promise.all to do things at the same time.";

const HARMLESS = [
  ...["assert", "assert/strict", "async_hooks", "buffer", "events", "path", "path/posix", "punycode"],
  ...["querystring", "readline", "readline/promises", "stream", "stream/consumers", "stream/promises"],
  ...["stream/web", "string_decoder", "url", "util", "util/types", "zlib"],
];
/** @type {[RegExp, string][]} */
const ALTERNATIVES = [
  [/^(https?|http2|net|tls|dns|dgram)(\/promises)?$/, USE_FETCH],
  [/^(child_process|cluster)$/, NO_PROGRAMS],
  [/^worker_threads$/, NO_THREADS],
  [/^test(\/reporters)?$/, "Write tests with Deno.test and node:assert."],
];

// Computed, so that Deno loads nothing of Node's at start.
const native = (/** @type {string} */ name) => import(`node:${name}`);
/** @param {object} exports */
const withDefault = (exports) => ({ ...exports, default: exports });

/** @param {number} delay @param {unknown} [value] @param {{ signal?: AbortSignal, ref?: boolean }} options */
function sleep(delay, value, { signal, ref = true } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const timer = timerFunctions.setTimeout(resolve, delay, value);
    if (!ref) timer.unref();
    signal?.addEventListener("abort", () => {
      timerFunctions.clearTimeout(timer);
      reject(signal.reason);
    });
  });
}

// Node's promisify also marks what it returns.
for (const each of [timerFunctions.setTimeout, sleep]) {
  Object.assign(each, { [Symbol.for("nodejs.util.promisify.custom")]: sleep });
}

/** For each of SQLite's functions of time, how many arguments come before the time, which defaults to now. */
const SQL_TIMES = { date: 0, time: 0, datetime: 0, julianday: 0, unixepoch: 0, strftime: 1, timediff: 0 };

/**
 * Gives a database the code's clock. SQLite's own functions still do the work, in another database.
 * @param {any} database @param {(sql: string) => any} prepare
 */
function useOurClock(database, prepare) {
  /** @param {string} name @param {number} before */
  const timeFunction = (name, before) => (/** @type {unknown[]} */ ...args) => {
    if (args.length === before) args.push("now");
    if (/^subsec(ond)?$/i.test(String(args[before]))) args.splice(before, 0, "now");
    const given = args.map((each) => /^now$/i.test(String(each)) ? new Date().toISOString() : each);
    return prepare(`select ${name}(${given.map(() => "?")}) as value`).get(...given).value;
  };
  const options = { varargs: true, deterministic: true };
  for (const [name, before] of Object.entries(SQL_TIMES)) {
    database.function(name, options, timeFunction(name, before));
  }
  for (const [name, same] of [["date", "date"], ["time", "time"], ["timestamp", "datetime"]]) {
    database.function(`current_${name}`, options, timeFunction(same, 0));
  }
}

/** With no permissions it works only in memory. Its own randomness and clock would differ on resuming. */
async function seededSqlite() {
  const sqlite = await native("sqlite");
  const randomblob = (/** @type {number} */ size) => getRandomValues(new Uint8Array(Math.max(size, 1)));
  const random = () => getRandomValues(new BigInt64Array(1))[0];
  const [plain, statements] = [new sqlite.DatabaseSync(":memory:"), new Map()];
  /** @param {string} sql */
  function prepare(sql) {
    if (!statements.has(sql)) statements.set(sql, plain.prepare(sql)).get(sql).setReadBigInts(true);
    return statements.get(sql);
  }
  class DatabaseSync extends sqlite.DatabaseSync {
    /** @param {unknown[]} args */
    constructor(...args) {
      super(...args);
      if (this.isOpen) this.#seed();
    }
    open() {
      super.open();
      this.#seed();
    }
    #seed() {
      this.function("random", random);
      this.function("randomblob", randomblob);
      useOurClock(this, prepare);
    }
  }
  return withDefault({ ...sqlite, DatabaseSync });
}

/** @type {Record<string, () => any>} */
const OURS = {
  "fs": async () =>
    withDefault(
      createNodeFiles(await native("stream"), await native("readline")),
    ),
  "fs/promises": async () => withDefault((await loadBuiltin("fs")).promises),
  "crypto": async () =>
    withDefault(createNodeCrypto(await native("crypto"), (await native("buffer")).Buffer)),
  "sqlite": seededSqlite,
  "process": () => withDefault(Reflect.get(globalThis, "process")),
  "console": () => withDefault(console),
  "perf_hooks": () => withDefault({ performance }),
  "os": () => withDefault({ EOL: "\n" }),
  "timers": () => withDefault(timerFunctions),
  "timers/promises": () =>
    withDefault({
      setTimeout: sleep,
      setImmediate: (value = undefined, options = {}) => sleep(0, value, options),
    }),
};

/** @type {Map<string, any>} */
const loaded = new Map();

/**
 * Whether a bare specifier means one of Node's modules.
 * @param {string} name
 */
export const isBuiltin = (name) =>
  HARMLESS.includes(name) || Object.hasOwn(OURS, name) || ALTERNATIVES.some(([names]) => names.test(name));

/** @param {string} name @param {string} [site] @returns {Promise<Record<string, any>>} */
export async function loadBuiltin(name, site) {
  if (!loaded.has(name)) {
    if (Object.hasOwn(OURS, name)) loaded.set(name, await OURS[name]());
    else if (HARMLESS.includes(name)) loaded.set(name, await native(name));
    else {
      const usable = [...Object.keys(OURS), ...HARMLESS].filter((name) => !name.includes("/")).sort();
      const hint = ALTERNATIVES.find(([names]) => names.test(name))?.[1] ??
        `These are: ${usable.join(", ")}.`;
      throw unavailable(`node:${name}`, hint, site);
    }
  }
  return watch(loaded.get(name));
}
