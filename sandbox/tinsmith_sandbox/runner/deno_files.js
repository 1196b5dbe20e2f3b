// The file functions of the `Deno` namespace.

import { decoder, encoder } from "./channel.js";
import { unavailable } from "./errors.js";
import * as files from "./files.js";

/** @typedef {import("./files.js").Path} Path */

/** @param {import("./files.js").Entry} entry */
const kindOf = ({ isDirectory }) => ({ isFile: !isDirectory, isDirectory, isSymlink: false });

/** @param {Path} path */
function stat(path) {
  const entry = files.stat(path);
  const mtime = new Date(entry.modified);
  return { ...kindOf(entry), size: entry.size, mtime, atime: mtime, ctime: mtime, birthtime: mtime };
}

/** @param {Path} path */
const readDirSync = (path) =>
  files.entries(path).map((entry) => ({ name: entry.name, ...kindOf(entry) })).values();

export class FsFile {
  #path;
  #position = 0;
  /** @type {files.FileWriter | undefined} */
  #writer;
  /** @type {ReadableStream<Uint8Array> | undefined} */
  #readable;
  /** @type {WritableStream<Uint8Array> | undefined} */
  #writable;

  /** @param {Path} path @param {Deno.OpenOptions} options */
  constructor(path, options = {}) {
    this.#path = path;
    if (options.write && options.read && !options.truncate && !options.append && files.exists(path)) {
      throw unavailable("Changing a file in place", "Read it, then write it whole; or open it with append.");
    }
    if (options.write || options.append) {
      this.#writer = new files.FileWriter(path, { create: false, ...options });
    } else files.stat(path);
  }

  get readable() {
    return this.#readable ??= ReadableStream.from(files.chunks(this.#path, this.#position));
  }

  get writable() {
    return this.#writable ??= new WritableStream({
      write: (bytes) => void this.writeSync(bytes),
      close: () => this.close(),
      abort: () => this.#writer?.abort(),
    });
  }

  /** @param {Uint8Array} buffer */
  readSync(buffer) {
    const bytes = files.readAt(this.#path, this.#position, buffer.length);
    buffer.set(bytes);
    this.#position += bytes.length;
    return bytes.length || (buffer.length ? null : 0);
  }

  /** @param {Uint8Array} bytes */
  writeSync(bytes) {
    if (this.#writer) return this.#writer.write(bytes);
    throw files.fileError({ code: "bad_resource", message: "The file was not opened for writing." });
  }

  /** @param {number | bigint} offset @param {Deno.SeekMode} whence */
  seekSync(offset, whence) {
    if (this.#writer) throw unavailable("Seeking in a file being written", "Write it from start to end.");
    const from = whence === Deno.SeekMode.End ? this.statSync().size : whence ? this.#position : 0;
    if (from + Number(offset) < 0) throw new RangeError("Cannot seek to before the start of a file.");
    return this.#position = from + Number(offset);
  }

  statSync() {
    return stat(this.#path);
  }

  syncSync() {
    this.#writer?.flush();
  }

  read = (/** @type {Uint8Array} */ buffer) => Promise.try(() => this.readSync(buffer));
  write = (/** @type {Uint8Array} */ bytes) => Promise.try(() => this.writeSync(bytes));
  seek = (offset = 0, whence = 0) => Promise.try(() => this.seekSync(offset, whence));
  stat = () => Promise.try(() => this.statSync());
  sync = () => Promise.try(() => this.syncSync());

  close() {
    this.#writer?.close();
  }

  [Symbol.dispose]() {
    this.close();
  }
}

const simple = files.inBothForms({
  readFile: files.readAll,
  readTextFile: (path) => decoder.decode(files.readAll(path)),
  writeFile: files.writeAll,
  writeTextFile: (path, text, options) => files.writeAll(path, encoder.encode(text), options),
  stat,
  lstat: stat,
  mkdir: files.mkdir,
  remove: files.remove,
  rename: files.rename,
  copyFile: files.copy,
  realPath: files.realPath,
  open: (path, options) => new FsFile(path, options),
  create: (path) => new FsFile(path, { write: true, create: true }),
});

/** @param {Path} path @param {Deno.WriteFileOptions} [options] */
const writableTo = (path, options) => new FsFile(path, { create: true, ...options, write: true }).writable;

export const denoFiles = {
  ...simple,
  FsFile,
  cwd: () => files.ROOT,
  readDirSync,
  /** @param {Path} path */
  async *readDir(path) {
    yield* readDirSync(path);
  },
  /** @param {Path} path @param {any} data @param {Deno.WriteFileOptions} [options] */
  async writeFile(path, data, options) {
    await (data?.pipeTo ? data.pipeTo(writableTo(path, options)) : simple.writeFile(path, data, options));
  },
  /** @param {Path} path @param {any} text @param {Deno.WriteFileOptions} [options] */
  async writeTextFile(path, text, options) {
    if (text?.pipeTo) await text.pipeThrough(new TextEncoderStream()).pipeTo(writableTo(path, options));
    else await simple.writeTextFile(path, text, options);
  },
};
