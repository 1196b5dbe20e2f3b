// `crypto.subtle`, made to do the same whenever a call runs. Deno works on other threads, which finish
// in any order, and makes keys from randomness that cannot be seeded.

import { ask } from "./channel.js";

const FORMATS = /** @type {const} */ ({ secret: "jwk", public: "spki", private: "pkcs8" });

/**
 * For each piece of work that has begun, in that order: what tells the code of its result.
 * @type {(() => void)[]}
 */
const results = [];

/** Call it once Deno is idle, and so has finished them all. Returns false if none is left. */
export function deliverCryptoResult() {
  const deliver = results.shift();
  deliver?.();
  return Boolean(deliver);
}

/**
 * What was generated here when the call first ran, which the host keeps on its tape.
 * @template Value
 * @param {string} kind @param {Value} fresh As JSON.
 * @returns {Value}
 */
export const firstGenerated = (kind, fresh) => ask("generated", [kind, [fresh]]).value[0];

/** @param {Function} method */
const inOrder = (method) =>
  /** @this {SubtleCrypto} @param {unknown[]} args */
  function (...args) {
    const result = method.apply(this, args);
    result.catch(() => {}); // the code hears of it in its turn
    return new Promise((resolve) => results.push(() => resolve(result)));
  };

/** @param {CryptoKey} key @param {any} algorithm @param {boolean} extractable */
async function firstKey(key, algorithm, extractable) {
  const format = /** @type {any} */ (FORMATS[key.type]);
  const exported = /** @type {any} */ (await crypto.subtle.exportKey(format, key));
  const kind = `${key.algorithm.name} ${key.type}`;
  const first = format === "jwk"
    ? firstGenerated(kind, exported)
    : Uint8Array.fromBase64(firstGenerated(kind, new Uint8Array(exported).toBase64()));
  return await crypto.subtle.importKey(format, first, algorithm, extractable, key.usages);
}

/** @param {any} algorithm */
const isRandomised = (algorithm) => /^(RSA-PSS|RSA-OAEP|ECDSA)$/i.test(algorithm?.name ?? algorithm);

/**
 * The signature or ciphertext that the call first made of these bytes.
 * @param {BufferSource} bytes @param {ArrayBuffer | Promise<ArrayBuffer>} fresh
 */
async function firstFor(bytes, fresh) {
  const [digest, made] = await Promise.all([crypto.subtle.digest("SHA-256", bytes), fresh]);
  const first = firstGenerated(new Uint8Array(digest).toHex(), new Uint8Array(made).toBase64());
  return Uint8Array.fromBase64(first).buffer;
}

/** @param {Function} method `sign` or `encrypt`. */
const repeatable = (method) =>
  /** @this {SubtleCrypto} @param {any[]} args */
  function (...args) {
    const fresh = method.apply(this, args);
    return isRandomised(args[0]) ? firstFor(args[2], fresh) : fresh;
  };

export function installWebCrypto() {
  const methods = Object.getPrototypeOf(crypto.subtle);
  for (const name of Object.getOwnPropertyNames(methods)) {
    if (name !== "constructor") methods[name] = inOrder(methods[name]);
  }
  for (const name of ["sign", "encrypt"]) methods[name] = repeatable(methods[name]);
  const wrap = methods.wrapKey;
  /** @param {any} format @param {CryptoKey} key @param {CryptoKey} wrapper @param {any} algorithm */
  methods.wrapKey = async function (format, key, wrapper, algorithm) {
    const fresh = await wrap.call(this, format, key, wrapper, algorithm);
    if (!isRandomised(algorithm)) return fresh;
    const exported = await this.exportKey(format, key);
    const bytes = format === "jwk" ? new TextEncoder().encode(JSON.stringify(exported)) : exported;
    return firstFor(bytes, fresh);
  };
  const generate = methods.generateKey;
  /** @param {unknown} algorithm @param {boolean} extractable @param {string[]} usages */
  methods.generateKey = async function (algorithm, extractable, usages) {
    const made = await generate.call(this, algorithm, true, usages);
    if (!made.privateKey) return firstKey(made, algorithm, extractable);
    return {
      publicKey: await firstKey(made.publicKey, algorithm, true),
      privateKey: await firstKey(made.privateKey, algorithm, extractable),
    };
  };
}
