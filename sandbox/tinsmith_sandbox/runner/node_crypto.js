// `node:crypto`, made to do the same whenever a call runs: its randomness comes from the call's seed,
// its keys are kept on the tape, and nothing is left to other threads, which finish in any order.

import { getRandomValues, random, randomUUID } from "./random.js";
import { firstGenerated } from "./web_crypto.js";

const PROMISIFIED = Symbol.for("nodejs.util.promisify.custom");

/**
 * As Node has it: with a callback as the last argument, or without.
 * @param {(...args: any[]) => any} work @param {(result: any) => unknown[]} spread
 */
const withCallback = (work, spread = (result) => [result]) => (/** @type {any[]} */ ...args) => {
  if (typeof args.at(-1) !== "function") return work(...args);
  const [callback, result] = [args.pop(), work(...args)];
  queueMicrotask(() => callback(null, ...spread(result)));
};

/** @param {ArrayBufferView | ArrayBuffer} target @param {number} offset @param {number} [size] */
function randomFillSync(target, offset = 0, size) {
  const isView = ArrayBuffer.isView(target);
  const bytes = isView
    ? new Uint8Array(target.buffer, target.byteOffset, target.byteLength)
    : new Uint8Array(target);
  const width = Reflect.get(target, "BYTES_PER_ELEMENT") ?? 1;
  const [start, end] = [offset * width, size === undefined ? bytes.length : (offset + size) * width];
  if (!(0 <= start && start <= end && end <= bytes.length)) {
    throw new RangeError("The offset and size do not fit the buffer.");
  }
  getRandomValues(bytes.subarray(start, end));
  return target;
}

/** @param {number[]} args */
function randomInt(...args) {
  const [least, limit] = args.length > 1 ? args : [0, args[0]];
  if (![least, limit].every(Number.isSafeInteger) || limit <= least) {
    throw new RangeError("randomInt takes two whole numbers, of which the second is larger.");
  }
  return least + Math.floor(random() * (limit - least));
}

/** @param {any} native Deno's own module. @param {any} Buffer */
function keyGenerators(native, Buffer) {
  /** @param {string} kind @param {any} key A KeyObject, or one that is encoded already. @returns {any} */
  function first(kind, key) {
    if (key instanceof Uint8Array) return Buffer.from(firstGenerated(kind, key.toBase64()), "base64");
    if (!(key instanceof native.KeyObject)) return firstGenerated(kind, key);
    if (key.type === "secret") return native.createSecretKey(first(kind, key.export()));
    const isPublic = key.type === "public";
    const text = firstGenerated(kind, key.export({ type: isPublic ? "spki" : "pkcs8", format: "pem" }));
    return isPublic ? native.createPublicKey(text) : native.createPrivateKey(text);
  }
  /** @param {string} type @param {object} [options] */
  const generateKeySync = (type, options) => first(type, native.generateKeySync(type, options));
  /** @param {string} type @param {object} [options] */
  function generateKeyPairSync(type, options) {
    const { publicKey, privateKey } = native.generateKeyPairSync(type, options);
    return { publicKey: first(type, publicKey), privateKey: first(type, privateKey) };
  }
  /** @param {string} curve */
  function createECDH(curve) {
    const exchange = native.createECDH(curve);
    const generate = exchange.generateKeys.bind(exchange);
    exchange.generateKeys = (/** @type {unknown[]} */ ...encoding) => {
      generate();
      exchange.setPrivateKey(first(curve, exchange.getPrivateKey()));
      return exchange.getPublicKey(...encoding);
    };
    return exchange;
  }
  const generateKeyPair = withCallback(generateKeyPairSync, Object.values);
  /** @param {string} type @param {object} [options] */
  const promised = (type, options) => Promise.try(generateKeyPairSync, type, options);
  for (const each of [generateKeyPair, promised]) Object.assign(each, { [PROMISIFIED]: promised });
  const generateKey = withCallback(generateKeySync);
  return { generateKey, generateKeySync, generateKeyPair, generateKeyPairSync, createECDH };
}

/**
 * Signatures, RSA's padding and primes hold randomness too. Each is what the call first made of its input.
 * @param {any} native Deno's own module. @param {any} Buffer
 */
function randomisedResults(native, Buffer) {
  /** @param {string} input @param {any} fresh */
  const first = (input, fresh) => Buffer.from(firstGenerated(input, Buffer.from(fresh).toBase64()), "base64");
  const digestOf = (/** @type {unknown} */ data) => native.createHash("sha256").update(data).digest("hex");
  /** @param {unknown[]} args */
  function createSign(...args) {
    const [signer, input] = [native.createSign(...args), native.createHash("sha256")];
    const { update, sign } = signer;
    signer.update = (/** @type {unknown[]} */ ...data) => (input.update(...data), update.apply(signer, data));
    signer.sign = (/** @type {unknown} */ key, /** @type {string} */ encoding) => {
      const signature = first(input.digest("hex"), sign.call(signer, key));
      return encoding && encoding !== "buffer" ? signature.toString(encoding) : signature;
    };
    return signer;
  }
  /** @param {number} bits @param {any} [options] */
  function generatePrimeSync(bits, options) {
    const prime = first(`prime ${bits}`, native.generatePrimeSync(bits, { ...options, bigint: false }));
    return options?.bigint ? BigInt(`0x${prime.toHex()}`) : new Uint8Array(prime).buffer;
  }
  return {
    createSign,
    sign: withCallback((hash, data, key) => first(digestOf(data), native.sign(hash, data, key))),
    /** @param {unknown} key @param {unknown} data */
    publicEncrypt: (key, data) => first(digestOf(data), native.publicEncrypt(key, data)),
    generatePrimeSync,
    generatePrime: withCallback(generatePrimeSync),
  };
}

/** @param {any} native Deno's own module. @param {any} Buffer */
export function createNodeCrypto(native, Buffer) {
  const randomBytes = withCallback((size) => getRandomValues(Buffer.alloc(size)));
  return {
    ...native,
    ...keyGenerators(native, Buffer),
    ...randomisedResults(native, Buffer),
    randomUUID,
    getRandomValues,
    randomBytes,
    pseudoRandomBytes: randomBytes,
    randomFillSync,
    randomFill: withCallback(randomFillSync),
    randomInt: withCallback(randomInt),
    pbkdf2: withCallback(native.pbkdf2Sync),
    scrypt: withCallback(native.scryptSync),
    hkdf: withCallback(native.hkdfSync),
  };
}
