// Tells the host how a snippet calls the functions that it exports, so that those calls can become tests.

import { decoder, tell, wellFormedJson } from "./channel.js";
import { clockReading } from "./clock.js";
import { seedFromHere } from "./random.js";
import { encodeValue } from "./value.js";

const CALLS_PER_FUNCTION = 10;
const MAX_CALLS = 100;
const MAX_JSON_BYTES = 1 << 20;

/**
 * The name of each call so far. Nothing unless the job asks for them.
 * @type {string[] | undefined}
 */
let calls;

/** @param {boolean} wanted */
export function startWatching(wanted) {
  calls = wanted ? [] : undefined;
}

/** compiler.py passes each exported function through here. @param {string} name @param {Function} exported */
export function watch(name, exported) {
  if (!calls) return exported;
  /** @param {Function} target @param {unknown} self @param {unknown[]} args */
  function apply(target, self, args) {
    const index = tellCalled(name, args);
    const result = target.apply(self, args);
    if (index === undefined) return result;
    /** @param {unknown} value */
    const returned = (value) => {
      const { pieces, cut } = encodeValue(value, MAX_JSON_BYTES);
      tell("returned", [index, pieces.map((piece) => decoder.decode(piece)).join(""), cut]);
      return value;
    };
    return result instanceof Promise ? result.then(returned) : returned(result);
  }
  return new Proxy(exported, { apply });
}

/** The call's number, or nothing if it is not told. @param {string} name @param {unknown[]} args */
function tellCalled(name, args) {
  if (!calls || calls.length === MAX_CALLS) return;
  if (calls.filter((called) => called === name).length === CALLS_PER_FUNCTION) return;
  const json = asJson(args.slice(0, args.findLastIndex((arg) => arg !== undefined) + 1));
  if (!json || json.length > MAX_JSON_BYTES) return;
  tell("called", [calls.length, name, json, seedFromHere(), clockReading()]);
  return calls.push(name) - 1;
}

/** @param {unknown[]} args */
function asJson(args) {
  try {
    return wellFormedJson(args);
  } catch {
    return undefined;
  }
}
