// Writes a value as JSON within a budget of bytes. Past the budget nothing more is even looked at,
// the JSON stays valid, and a note in the place of what was cut says how much is missing.

import { collectGarbage, encoder, wellFormedJson } from "./channel.js";

const MAX_DEPTH = 100;
const PIECE_LENGTH = 1 << 16;
// A value near the largest allowed leaves no room for the garbage of writing it.
const PIECES_PER_COLLECTION = 256;
// Room for one note, such as `,"…":"123456789 more keys cut"`.
const NOTE_BYTES = 40;
const PLAIN_ASCII = /^[ !#-[\]-~]*$/;

/** @param {string} text */
const byteLength = (text) => /[^\0-\x7f]/.test(text) ? encoder.encode(text).length : text.length;

/**
 * What stands for a value that JSON has no form for.
 * @param {any} value
 */
function simplify(value) {
  switch (typeof value) {
    case "bigint":
      return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
    case "function":
      return `[Function ${value.name || "anonymous"}]`;
    case "symbol":
      return String(value);
    case "object":
      return value === null || Array.isArray(value) ? value : simplifyObject(value);
    default:
      return value;
  }
}

/** @param {any} value */
function simplifyObject(value) {
  if (ArrayBuffer.isView(value) && "length" in value) return value;
  if (typeof value.toJSON === "function") return value.toJSON();
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === null) return value;
  if (value instanceof Error) {
    return { .../** @type {object} */ (value), name: value.name, message: value.message };
  }
  if (value instanceof Set) return [...value];
  if (value instanceof Map) {
    return value.keys().some((key) => typeof key === "object") ? [...value] : Object.fromEntries(value);
  }
  if (value instanceof RegExp || value instanceof URLSearchParams) return String(value);
  if (value instanceof Promise) return "[Promise: await it]";
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  if (value instanceof Headers) return Object.fromEntries(value);
  if (value instanceof Response) {
    return { status: value.status, url: value.url, body: "[await .json() or .text()]" };
  }
  return value;
}

class Writer {
  /** @type {Uint8Array[]} */
  pieces = [];
  text = "";
  cut = false;
  tooDeep = false;
  /** @type {object[]} */
  ancestors = [];

  /** @param {number} room @param {number} reserve Bytes kept for each note that may be needed. */
  constructor(room, reserve) {
    this.room = room;
    this.reserve = reserve;
  }

  /** @param {string} json @param {number} bytes */
  put(json, bytes = json.length) {
    this.room -= bytes;
    this.text += json;
    if (this.text.length > PIECE_LENGTH) this.flush();
  }

  flush() {
    this.pieces.push(encoder.encode(this.text));
    this.text = "";
    if (this.pieces.length % PIECES_PER_COLLECTION === 0) collectGarbage();
  }

  /** The room left once every open bracket has its note. */
  get spare() {
    return this.room - this.reserve * this.ancestors.length;
  }

  /**
   * Writes `lead` and the value, or nothing if not even the start fits.
   * @param {string} lead
   * @param {any} raw
   */
  value(lead, raw, leadBytes = lead.length) {
    let value = simplify(raw);
    if (typeof value === "object" && value !== null) {
      if (this.ancestors.includes(value)) value = "[Circular]";
      else if (this.ancestors.length < MAX_DEPTH) return this.container(lead, value, leadBytes);
      else [value, this.tooDeep] = ["… nested too deeply, cut", true];
    }
    if (typeof value === "string") return this.string(lead, value, leadBytes);
    const json = typeof value === "boolean" || Number.isFinite(value) ? String(value) : "null";
    if (leadBytes + json.length > this.spare) return false;
    this.put(lead + json, leadBytes + json.length);
    return true;
  }

  /** @param {string} lead @param {string} text @param {number} leadBytes */
  string(lead, text, leadBytes) {
    if (text.length < PIECE_LENGTH) {
      const plain = PLAIN_ASCII.test(text);
      const json = plain ? `"${text}"` : wellFormedJson(text);
      const bytes = leadBytes + (plain ? json.length : byteLength(json));
      if (bytes <= this.spare) {
        this.put(lead + json, bytes);
        return true;
      }
    }
    if (leadBytes + 2 + this.reserve > this.spare) return false;
    this.put(`${lead}"`, leadBytes + 2);
    const left = text.length - this.characters(text);
    if (left) this.note(`… ${left} more characters cut`);
    this.put('"', 0);
    return true;
  }

  /**
   * Writes as much of the text as fits, and returns how much that was.
   * @param {string} text
   */
  characters(text) {
    let done = 0;
    for (let step = PIECE_LENGTH; step >= 2 && done < text.length;) {
      const splitsPair = (text.codePointAt(done + step - 1) ?? 0) > 0xffff;
      const part = text.slice(done, done + step - Number(splitsPair));
      const json = wellFormedJson(part).slice(1, -1);
      const bytes = byteLength(json);
      if (bytes > this.spare - this.reserve) step >>= 1;
      else {
        this.put(json, bytes);
        done += part.length;
      }
    }
    return done;
  }

  /** @param {string} lead @param {any} value @param {number} leadBytes */
  container(lead, value, leadBytes) {
    if (leadBytes + 2 + this.reserve > this.spare) return false;
    const isList = Array.isArray(value) || ArrayBuffer.isView(value);
    this.put(lead + (isList ? "[" : "{"), leadBytes + 2);
    this.ancestors.push(value);
    if (isList) this.items(/** @type {any} */ (value));
    else this.fields(value);
    this.ancestors.pop();
    this.put(isList ? "]" : "}", 0);
    return true;
  }

  /** @param {ArrayLike<unknown>} list */
  items(list) {
    for (let index = 0; index < list.length; index++) {
      const comma = index ? "," : "";
      if (this.cut || !this.value(comma, list[index])) {
        return this.note(`${comma}"… ${list.length - index} more items cut"`);
      }
    }
  }

  /** @param {Record<string, unknown>} object */
  fields(object) {
    const keys = Object.keys(object);
    let comma = "";
    for (let index = 0; index < keys.length; index++) {
      const key = keys[index];
      const value = object[key];
      if (value === undefined) continue;
      const plain = PLAIN_ASCII.test(key);
      const lead = plain ? `${comma}"${key}":` : `${comma}${wellFormedJson(key)}:`;
      if (this.cut || !this.value(lead, value, plain ? lead.length : byteLength(lead))) {
        return this.note(`${comma}"…":"${keys.length - index} more keys cut"`);
      }
      comma = ",";
    }
  }

  /** @param {string} json */
  note(json) {
    this.cut = true;
    this.put(json, byteLength(json));
  }
}

/** @param {unknown} value @param {number} budget @param {number} reserve */
function write(value, budget, reserve) {
  const writer = new Writer(budget, reserve);
  writer.value("", value);
  writer.flush();
  return writer;
}

/**
 * Roughly the room that is left after plain data. It is negative for anything else, and for what is too big.
 * @param {any} value @param {number} room @param {number} depth
 * @returns {number}
 */
function roomAfter(value, room, depth) {
  const type = typeof value;
  if (type === "string") return room - value.length - 1;
  if (type === "number" || type === "boolean" || value === null || value === undefined) return room - 1;
  if (depth === MAX_DEPTH || value.toJSON) return -1;
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Array.prototype) {
    for (let at = 0; at < value.length && room > 0; at++) room = roomAfter(value[at], room, depth + 1);
  } else if (prototype === Object.prototype) {
    for (const key in value) if ((room = roomAfter(value[key], room - key.length, depth + 1)) < 0) break;
  } else return -1;
  return room - 1;
}

/** @param {unknown} value @param {number} budget @returns {{ pieces: Uint8Array[], cut: boolean }} */
export function encodeValue(value, budget) {
  // Most values are small and plain, and V8 writes those ten times as fast as we do.
  if (roomAfter(value, Math.min(budget, PIECE_LENGTH), 0) >= 0) {
    const whole = encoder.encode(wellFormedJson(value ?? null));
    if (whole.length <= budget) return { pieces: [whole], cut: false };
  }
  // A value that fits is never cut to leave room for notes that it does not need.
  let writer = write(value, budget, 0);
  if (writer.cut) {
    if (writer.pieces.splice(0).length > PIECES_PER_COLLECTION) collectGarbage();
    writer = write(value, budget, NOTE_BYTES);
  }
  return { pieces: writer.pieces, cut: writer.cut || writer.tooDeep };
}
