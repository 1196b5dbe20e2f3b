// `node:fs` and `node:fs/promises`.

import { FsFile } from "./deno_files.js";
import * as files from "./files.js";

/** @typedef {import("./files.js").Path} Path */

/**
 * Node takes an encoding in place of most options.
 * @param {any} options
 */
const optionsOf = (options) => typeof options === "string" ? { encoding: options } : options ?? {};

/** @param {string} flag */
const writeMode = (flag) => ({ append: flag.includes("a"), createNew: flag.includes("x"), create: true });

/** @param {import("./files.js").Entry} entry */
const kindOf = ({ isDirectory }) => ({
  isFile: () => !isDirectory,
  isDirectory: () => isDirectory,
  isSymbolicLink: () => false,
});

/** @param {Path} path @param {{ throwIfNoEntry?: boolean }} [options] */
function stat(path, options) {
  if (options?.throwIfNoEntry === false && !files.exists(path)) return undefined;
  const entry = files.stat(path);
  return { ...kindOf(entry), size: entry.size, mtimeMs: entry.modified, mtime: new Date(entry.modified) };
}

/** @param {Path} path @param {any} options @returns {any[]} */
function readdir(path, options, prefix = "") {
  const { withFileTypes, recursive } = optionsOf(options);
  const parentPath = files.hostPath(path);
  return files.entries(path).flatMap((entry) => {
    const { name } = entry;
    const own = withFileTypes ? { name, parentPath, ...kindOf(entry) } : prefix + name;
    if (!recursive || !entry.isDirectory) return [own];
    return [own, ...readdir(`${parentPath.replace(/\/$/, "")}/${name}`, options, `${prefix}${name}/`)];
  });
}

/** @param {any} Buffer */
function blockingFunctions(Buffer) {
  /** @param {any} data @param {string} [encoding] */
  const toBytes = (data, encoding) =>
    ArrayBuffer.isView(data)
      ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
      : fromText(data, encoding);
  /** @param {unknown} text @param {string} [encoding] */
  const fromText = (text, encoding) => {
    if (typeof text !== "string") {
      throw new TypeError("Write a string or a Buffer; use JSON.stringify for objects.");
    }
    return Buffer.from(text, encoding);
  };
  /** @param {string} defaultFlag */
  const writer =
    (defaultFlag) => (/** @type {Path} */ path, /** @type {any} */ data, /** @type {any} */ options) => {
      const { encoding, flag = defaultFlag } = optionsOf(options);
      files.writeAll(path, toBytes(data, encoding), writeMode(flag));
    };
  return files.inBothForms({
    readFile(path, options) {
      const bytes = files.readAll(path);
      const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
      const { encoding } = optionsOf(options);
      return encoding ? buffer.toString(encoding) : buffer;
    },
    writeFile: writer("w"),
    appendFile: writer("a"),
    readdir: (path, options) => readdir(path, options),
    stat,
    lstat: stat,
    access: (path) => void files.stat(path),
    mkdir: files.mkdir,
    rm: (path, options) => options?.force && !files.exists(path) ? undefined : files.remove(path, options),
    rmdir: files.remove,
    unlink: (path) => files.remove(path),
    rename: files.rename,
    copyFile: files.copy,
    realpath: files.realPath,
  });
}

/**
 * `node:readline` slows down on chunks larger than Node's own.
 * @param {AsyncIterable<Uint8Array>} chunks
 */
async function* inSmallPieces(chunks, size = 64 << 10) {
  for await (const chunk of chunks) {
    for (let start = 0; start < chunk.length; start += size) yield chunk.subarray(start, start + size);
  }
}

/** @param {any} stream `node:stream` */
function streamFunctions({ Readable, Writable }) {
  /** @param {() => void} step @param {(error?: unknown) => void} done */
  const attempt = (step, done) => void Promise.try(step).then(() => done(), done);
  return {
    /** @param {Path} path @param {any} [options] */
    createReadStream(path, options) {
      const { encoding, start = 0, end = Infinity } = optionsOf(options);
      const readable = Readable.from(inSmallPieces(files.chunks(path, start, end + 1)), {
        objectMode: false,
        encoding,
      });
      return Object.assign(readable, { path, close: () => readable.destroy() });
    },
    /** @param {Path} path @param {any} [options] */
    createWriteStream(path, options) {
      const writer = new files.FileWriter(path, writeMode(optionsOf(options).flags ?? "w"));
      const writable = new Writable({
        write: (/** @type {Uint8Array} */ bytes, /** @type {string} */ _, /** @type {any} */ done) =>
          attempt(() => writer.write(bytes), done),
        final: (/** @type {any} */ done) => attempt(() => writer.close(), done),
        destroy: (/** @type {unknown} */ error, /** @type {any} */ done) =>
          attempt(() => error ? writer.abort() : writer.close(), (failure) => done(error ?? failure)),
      });
      return Object.assign(writable, { path, close: (/** @type {any} */ done) => writable.end(done) });
    },
  };
}

/**
 * Descriptors, for code that reads or writes a piece at a time.
 * @param {any} Buffer
 */
function descriptorFunctions(Buffer) {
  /** @type {Map<number, FsFile>} */
  const open = new Map();
  let lastDescriptor = 2;
  /** @param {number} descriptor */
  const fileOf = (descriptor) => {
    const file = open.get(descriptor);
    if (file) return file;
    throw files.fileError({ code: "bad_resource", message: `No file is open as ${descriptor}.` });
  };
  return {
    /** @param {Path} path */
    openSync(path, flag = "r") {
      const mode = flag === "r" ? {} : { ...writeMode(flag), write: true, read: flag === "r+" };
      open.set(++lastDescriptor, new FsFile(path, mode));
      return lastDescriptor;
    },
    /** @param {number} descriptor @param {Uint8Array} buffer @param {number | null} position */
    readSync(descriptor, buffer, offset = 0, length = buffer.length - offset, position = null) {
      const file = fileOf(descriptor);
      const before = file.seekSync(0, Deno.SeekMode.Current);
      const seeks = position !== null && position >= 0;
      if (seeks) file.seekSync(position, Deno.SeekMode.Start);
      const read = file.readSync(buffer.subarray(offset, offset + length)) ?? 0;
      if (seeks) file.seekSync(before, Deno.SeekMode.Start);
      return read;
    },
    /** @param {number} descriptor @param {string | Uint8Array} data */
    writeSync(descriptor, data, offset = 0, length = Infinity) {
      const bytes = typeof data === "string" ? Buffer.from(data) : data.subarray(offset, offset + length);
      return (descriptor === 1 || descriptor === 2 ? Deno.stdout : fileOf(descriptor)).writeSync(bytes);
    },
    /** @param {number} descriptor */
    closeSync(descriptor) {
      fileOf(descriptor).close();
      open.delete(descriptor);
    },
  };
}

/**
 * What `open` of `node:fs/promises` gives.
 * @param {any} fs
 * @param {any} readline
 * @param {Path} path
 */
function fileHandle(fs, readline, path, flag = "r") {
  const fd = fs.openSync(path, flag);
  const write = (/** @type {any} */ data) => ({ bytesWritten: fs.writeSync(fd, data), buffer: data });
  const methods = files.inBothForms({
    read: (buffer, ...place) => ({ bytesRead: fs.readSync(fd, buffer, ...place), buffer }),
    readFile: (options) => fs.readFileSync(path, options),
    write,
    writeFile: write,
    appendFile: write,
    stat: () => stat(path),
    close: () => fs.closeSync(fd),
  });
  const createReadStream = (options = {}) => fs.createReadStream(path, options);
  const readLines = () => readline.createInterface({ input: createReadStream(), crlfDelay: Infinity });
  return { ...methods, fd, createReadStream, readLines, [Symbol.asyncDispose]: methods.close };
}

/** @param {any} Buffer @param {any} stream `node:stream` @param {any} readline `node:readline` */
export function createNodeFiles(Buffer, stream, readline) {
  const constants = { F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4 };
  const streams = streamFunctions(stream);
  const descriptors = descriptorFunctions(Buffer);
  /** @type {Record<string, any>} */
  const promises = {
    constants,
    open: (/** @type {Path} */ path, flag = "r") => Promise.try(fileHandle, fs, readline, path, flag),
  };
  /** @type {Record<string, any>} */
  const fs = { promises, constants, existsSync: files.exists, ...streams, ...descriptors };
  for (const [name, run] of Object.entries(blockingFunctions(Buffer))) {
    if (name.endsWith("Sync")) fs[name] = run;
    else {
      promises[name] = run;
      fs[name] = (/** @type {any[]} */ ...args) => {
        const callback = args.pop();
        if (typeof callback !== "function") {
          throw new TypeError(`fs.${name} needs a callback; or use node:fs/promises.`);
        }
        run(...args).then((/** @type {unknown} */ value) => callback(null, value), callback);
      };
    }
  }
  return fs;
}
