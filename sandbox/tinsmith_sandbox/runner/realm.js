// Keeps what one call does to globals and built-ins from the next, which may get the same process.
// New globals are deleted. After any other change the process is not used again.

/**
 * @typedef {object} Snapshot
 * @property {any} object
 * @property {object | null} prototype
 * @property {boolean} extensible
 * @property {number} size
 * @property {any[]} values Each key, then its value. A list of pairs is slower to walk.
 * @property {[PropertyKey, PropertyDescriptor][]} accessors
 */

// The code may have replaced any built-in, so the check uses these, and loops with no iterator.
const { defineProperty, deleteProperty, getOwnPropertyDescriptor, getPrototypeOf, isExtensible, ownKeys } =
  Reflect;
const { freeze, is } = Object;
const realm = globalThis;
const KEYS_OF_ANY_FUNCTION = new Set(["length", "name", "prototype", "arguments", "caller"]);
// Node's promisify adds a property to these two of `node:stream/promises`, so they cannot be frozen.
const MARKED_BY_PROMISIFY = new Set(["pipeline", "finished"]);

/** @type {Snapshot[]} */
const snapshots = [];
const seen = new WeakSet();
/** @type {Record<PropertyKey, boolean>} */
const ownGlobals = Object.create(null);
let ourConsole = console;
let changed = false;

/**
 * Has the check cover this value, and all that can be reached from it.
 * @template Value
 * @param {Value} value
 */
export function watch(value) {
  const object = /** @type {any} */ (value);
  if (Object(value) !== value || seen.has(object)) return value;
  seen.add(object);
  // There are thousands of methods, too many to look at after every call.
  if (isMethod(object)) freeze(object);
  else takeSnapshot(object);
  return value;
}

/** @param {any} object */
const isMethod = (object) =>
  typeof object === "function" && !(object.prototype && /^[A-Z]/.test(object.name)) &&
  !MARKED_BY_PROMISIFY.has(object.name) &&
  ownKeys(object).every((key) => KEYS_OF_ANY_FUNCTION.has(String(key)));

/** @param {any} object */
function takeSnapshot(object) {
  const [keys, prototype, extensible] = [ownKeys(object), getPrototypeOf(object), isExtensible(object)];
  /** @type {Snapshot} */
  const snapshot = { object, prototype, extensible, size: keys.length, values: [], accessors: [] };
  snapshots.push(snapshot);
  const isPrototype = keys.includes("constructor");
  for (const key of keys) {
    const property = getOwnPropertyDescriptor(object, key) ?? {};
    if (!("value" in property)) {
      snapshot.accessors.push([key, isPrototype ? property : watchAccessor(object, key, property)]);
      if (typeof object === "function" && property.set && !property.configurable) {
        snapshot.values.push(key, watch(object[key]));
      }
      continue;
    }
    if (property.writable || property.configurable) snapshot.values.push(key, property.value);
    // Under a symbol, Deno keeps state of its own.
    if (typeof key === "string" || typeof property.value === "function") watch(property.value);
  }
  watch(prototype);
}

/**
 * Deno loads most classes on first use, so what a getter gives is watched only from then on.
 * @param {object} object @param {PropertyKey} key @param {PropertyDescriptor} property
 */
function watchAccessor(object, key, property) {
  const { get, set } = property;
  const isOn = (/** @type {unknown} */ receiver) => object === realm || receiver === object;
  const watched = {
    get() {
      const value = get?.call(this);
      return isOn(this) ? watch(value) : value;
    },
    /** @param {unknown} value */
    set(value) {
      changed ||= isOn(this);
      set?.call(this, value);
    },
  };
  const replacement = { get: get && watched.get, set: set && watched.set };
  return defineProperty(object, key, replacement) ? replacement : property;
}

/**
 * For methods that leave state where the check cannot see it.
 * @param {any} object @param {string[]} names
 */
function countUseAsChange(object, names) {
  for (const name of names) {
    const method = object[name];
    object[name] = (/** @type {unknown[]} */ ...args) => {
      changed = true;
      return method.apply(object, args);
    };
  }
}

/**
 * Puts a value behind a getter, as Deno does with its classes, so that it is not checked until it is used.
 * @param {any} object @param {string} name
 */
function watchOnlyOnceUsed(object, name) {
  let value = object[name];
  defineProperty(object, name, { get: () => value, set: (other) => value = other });
}

/** @param {object[]} renewed Objects that every call fills afresh. */
export function watchRealm(renewed) {
  renewed.forEach((object) => seen.add(object));
  countUseAsChange(realm, ["addEventListener"]);
  countUseAsChange(performance, ["mark", "measure"]);
  countUseAsChange(ourConsole = console, ["count", "time", "group", "groupCollapsed"]);
  // These hold a third of all the objects, and few calls use them.
  for (const name of ["Intl", "Temporal", "WebAssembly"]) watchOnlyOnceUsed(realm, name);
  watchOnlyOnceUsed(Deno, "errors");
  for (const key of ownKeys(realm)) ownGlobals[key] = true;
  seen.add(fetch);
  takeSnapshot(fetch);
  watch(realm);
  const unnamed = [
    ...[async function () {}, function* () {}, async function* () {}],
    ...[[], "", new Map(), new Set()].map((iterable) => iterable[Symbol.iterator]()),
    ...["".matchAll(/./g), [].values().map(String)],
  ];
  [crypto.subtle, ...unnamed.map(getPrototypeOf)].forEach(watch);
}

/** @param {Snapshot} snapshot */
function isUnchanged({ object, prototype, extensible, size, values, accessors }) {
  if (getPrototypeOf(object) !== prototype || isExtensible(object) !== extensible) return false;
  for (let i = 0; i < values.length; i += 2) {
    if (!is(object[values[i]], values[i + 1])) return false;
  }
  for (let i = 0; i < accessors.length; i++) {
    const [now, before] = [getOwnPropertyDescriptor(object, accessors[i][0]), accessors[i][1]];
    if (now?.get !== before.get || now?.set !== before.set) return false;
  }
  return ownKeys(object).length === size;
}

/** Deletes the globals that a call added, and says whether all is now as it was before. */
export function restoreRealm() {
  const keys = ownKeys(realm);
  for (let i = 0; i < keys.length; i++) if (!ownGlobals[keys[i]]) deleteProperty(realm, keys[i]);
  // Deno adds these as it loads Node's streams.
  deleteProperty(ourConsole, "_stdout");
  deleteProperty(ourConsole, "_stderr");
  try {
    for (let i = 0; i < snapshots.length && !changed; i++) changed = !isUnchanged(snapshots[i]);
  } catch {
    changed = true; // a value has become a getter, which threw
  }
  return !changed;
}
