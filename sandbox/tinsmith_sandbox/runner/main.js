// The entry point: takes jobs from the host, one at a time, until its input ends.
// Deno sends `beforeunload` when nothing is left to run. That is when we block for the host's next frame,
// and how we know both that a call is over and that a promise can never settle.

import { api } from "./api.js";
import {
  abandonRequests,
  awaitsAnswers,
  collectGarbage,
  encoder,
  onlyReadsFiles,
  receive,
  tell,
} from "./channel.js";
import { abandonTimers } from "./clock.js";
import { deliverNext } from "./deliveries.js";
import { markedFiles } from "./deno_files.js";
import { describeError, refusal } from "./errors.js";
import { limitRequests, toResponse } from "./fetch.js";
import { installGlobals, replacedFetch, startGlobals } from "./globals.js";
import { runJob } from "./jobs.js";
import { flushLogs, log, startLogs } from "./logs.js";
import { runSnippet, startModules } from "./modules.js";
import { releaseFiles, sendWritten } from "./open_file.js";
import { reportReads, startReads } from "./reads.js";
import { restoreRealm, watchRealm } from "./realm.js";
import { forgetTests } from "./testing.js";
import { encodeValue } from "./value.js";
import { deliverCryptoResult } from "./web_crypto.js";

/** @typedef {import("./jobs.js").Call} Call */

const NEVER_SETTLES = {
  code: "exception",
  message: "The code awaits a promise that can never settle.",
  hint: "Check that every new Promise calls resolve or reject, and that every stream is ended.",
};
const LEFT_PENDING =
  "(Requests or timers were still pending when the code ended, and were dropped. Await them.)";
// Left to itself, V8 lets small calls pile up 8 MB of garbage, which is half a process.
const CALLS_PER_COLLECTION = 400;

const { exit, args } = Deno;
let finishedCalls = 0;
/** @type {Call | undefined} */
let current;

/** @param {any} job */
function begin(job) {
  /** @type {Call} */
  const call = current = { job, ended: false, errors: [], loadErrors: [] };
  startLogs(job.logBytes);
  startGlobals(job.env);
  startModules(job.changed, job.remote);
  limitRequests(job.requestBytes);
  forgetTests();
  markedFiles.clear();
  startReads(job.kind === "tests" || job.relayed);
  runJob(call).then((value) => Object.assign(call, { value, ended: true }), (error) => fail(error, call));
}

/** @param {unknown} error */
function fail(error, call = current) {
  if (!call) return;
  call.errors.push(error);
  call.ended = true;
}

/** @param {Call} call @param {boolean} spent Whether the process must not serve another call. */
function finish(call, spent) {
  let value = { pieces: /** @type {Uint8Array[]} */ ([]), cut: false };
  try {
    releaseFiles();
    if (!call.errors.length || call.job.relayed) value = encodeValue(call.value, call.job.valueBytes);
    reportReads(); // after the value, since to return a field is to read it
  } catch (error) {
    fail(error);
  }
  flushLogs();
  const pending = [abandonRequests(), abandonTimers()].includes(true);
  if (pending && !spent && !call.errors.length) log(LEFT_PENDING);
  const [error, loadError] = [call.errors, call.loadErrors].map((all) =>
    all.length ? describeError(all[0]) : null
  );
  spent ||= pending || error?.[0] === "out_of_memory" || !restoreRealm();
  current = undefined;
  tell("done", [error, loadError, value.cut, replacedFetch(), spent], value.pieces);
  if (++finishedCalls % CALLS_PER_COLLECTION === 0) collectGarbage();
}

/** `Deno.exit`, for code. */
function exitCall(status = 0) {
  if (status) fail(new Error(`The code exited with status ${status}.`));
  if (current) finish(current, true);
  exit(0);
}

/**
 * A snippet with no value is a script, such as `ids.forEach(async …)`: as in Deno, its requests are its work.
 * Timers alone do not hold it, since a time-out that was never cleared would.
 * @param {Call} call
 */
const isScriptAtWork = ({ job, value, errors }) =>
  value === undefined && job.kind === "snippet" && !errors.length && awaitsAnswers();

function step() {
  if (deliverCryptoResult()) return;
  // A file stream that nothing awaits, as with `lines.on("close", …)`, is still read to its end.
  const readsOn = current?.ended && !current.errors.length && onlyReadsFiles();
  if (current?.ended && !readsOn && !isScriptAtWork(current)) return finish(current, false);
  if (!current) {
    const { id, value } = receive();
    if (id === 0) begin(value); // anything else answers a call that has ended
    return;
  }
  try {
    sendWritten();
    if (!deliverNext()) fail(refusal(NEVER_SETTLES));
  } catch (error) {
    fail(error);
  }
}

/** Has Deno load and compile, while nobody is waiting, what the first call would otherwise wait for. */
async function rehearse() {
  const body = `await fetch("http://host", { signal: AbortSignal.abort() }).catch(() => {})`;
  await runSnippet({ body, imports: [], mutable: [], shifts: [] }, {});
  const response = toResponse({ status: 200, headers: [["a", "b"]] }, encoder.encode('{"a":["b",1]}'));
  encodeValue(await response.json(), 100);
}

addEventListener("beforeunload", (event) => {
  event.preventDefault();
  try {
    step();
  } catch {
    exit(1); // the code has broken something that we rely on
  }
});
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  fail(event.reason);
});
addEventListener("error", (event) => {
  event.preventDefault();
  fail(event.error);
});
installGlobals(exitCall);
watchRealm([api, Reflect.get(globalThis, "process").env]);
if (args.includes("rehearse")) rehearse();
