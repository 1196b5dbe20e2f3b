// A test's tools run in another process. To the test, a call should still look like an ordinary one.

import { ask, request } from "./channel.js";
import { refusal } from "./errors.js";
import { replacedFetch } from "./globals.js";
import { given, load, replaceModule } from "./modules.js";

/**
 * How a call ended.
 * @typedef {object} Ending
 * @property {boolean} [promised] A function need not be `async` to return a promise.
 * @property {unknown} [value]
 * @property {import("./errors.js").Refusal} [refused] The host adds this to every call that failed.
 * @property {{ kind: string, fields: object }} [thrown]
 */

/**
 * In the tools' process.
 * @param {() => any} run
 * @param {unknown[]} errors
 * @returns {Promise<Ending>}
 */
export async function endingOf(run, errors) {
  let promised = false;
  try {
    const result = run();
    promised = typeof result?.then === "function";
    return { promised, value: await result };
  } catch (error) {
    errors.push(error);
    if (!(error instanceof Error)) return { promised };
    const fields = { ...error, name: error.name, message: error.message };
    return { promised, thrown: { kind: error.constructor.name, fields } };
  }
}

/**
 * In the test's process: the module as it is, but for its tools. Once `fetch` is replaced they run here
 * after all, as the test expects.
 * @param {import("./modules.js").Remote} remote
 * @returns {Promise<Set<string>>} It comes to hold the names of those that ran here.
 */
export async function relayTools([module, asynchronous, blocking]) {
  const { namespace } = await load(module);
  const ranHere = new Set();

  /** @param {string} name */
  function standIn(name) {
    /** @param {Function} tool @param {unknown} self @param {unknown[]} args */
    function apply(tool, self, args) {
      if (replacedFetch()) {
        ranHere.add(name);
        return tool.apply(self, args);
      }
      const call = [name, given(args)];
      if (asynchronous.includes(name)) {
        return request("tool", call).then(({ value }) => end(value, namespace));
      }
      const ending = ask("tool", call).value;
      return ending.promised ? Promise.resolve().then(() => end(ending, namespace)) : end(ending, namespace);
    }
    return [name, new Proxy(namespace[name], { apply })];
  }

  replaceModule(module, { ...namespace, ...Object.fromEntries([...asynchronous, ...blocking].map(standIn)) });
  return ranHere;
}

/** @param {Ending} ending @param {Record<string, any>} namespace Where an error's class may be. */
function end({ value, refused, thrown }, namespace) {
  if (!refused) return value;
  const error = Object.assign(refusal(refused), thrown?.fields);
  const { prototype } = (thrown && (namespace[thrown.kind] ?? Reflect.get(globalThis, thrown.kind))) ?? {};
  // A DOMException's getters work only on a real one.
  const fits = prototype instanceof Error && prototype !== DOMException.prototype;
  throw fits ? Object.setPrototypeOf(error, prototype) : error;
}
