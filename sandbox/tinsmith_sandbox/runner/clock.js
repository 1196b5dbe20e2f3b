// Time as the code sees it. It depends only on the host's answers and on what the code does,
// so that a call which is run again sends the same requests. Timers still wait in real time.

import { alarmHasRung, awaitsAnswers, receive, sendHeldBack, setAlarm } from "./channel.js";

// Each look at the clock moves it, so that a busy-wait ends.
const CREEP_MS = 0.001;
const MAX_DELAY_MS = 2 ** 31 - 1;

const RealDate = Date;
const realNow = performance.now.bind(performance);
const sleeper = new Int32Array(new SharedArrayBuffer(4));

let origin = 0;
let elapsed = 0;
let lastTimerId = 0;
/**
 * The last due comes first. Cleared timers stay until their turn.
 * @type {Timer[]}
 */
let schedule = [];
/** @type {Map<number, Timer>} */
const timers = new Map();
/**
 * The timer that the host will wake us for.
 * @type {Timer | undefined}
 */
let alarmed;

export const sinceStart = () => elapsed += CREEP_MS;
const now = () => Math.floor(origin + sinceStart());

/** @param {number} time */
export function startClock(time) {
  origin = time;
  elapsed = 0;
}

/** @param {number} time */
export function advanceClockTo(time) {
  elapsed = Math.max(elapsed, time - origin);
}

class Timer {
  id = ++lastTimerId;
  background = false;
  due = 0;
  realDue = 0;

  /** @param {() => void} callback @param {unknown} delay @param {boolean} repeats */
  constructor(callback, delay, repeats) {
    this.callback = callback;
    this.delay = Math.min(Math.max(Number(delay) || 0, repeats ? 1 : 0), MAX_DELAY_MS);
    this.repeats = repeats;
    timers.set(this.id, this);
    enqueue(this);
  }
  ref() {
    this.background = false;
    return this;
  }
  unref() {
    this.background = true;
    return this;
  }
  toJSON() {
    return this.id;
  }
  [Symbol.toPrimitive]() {
    return this.id;
  }
}

/** @param {Timer} timer */
function enqueue(timer) {
  timer.due = elapsed + timer.delay;
  timer.realDue = realNow() + timer.delay;
  let [low, high] = [0, schedule.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (schedule[middle].due > timer.due) low = middle + 1;
    else high = middle;
  }
  schedule.splice(low, 0, timer);
}

function nextTimer() {
  while (schedule.length && !timers.has(schedule[schedule.length - 1].id)) schedule.pop();
  return schedule.at(-1);
}

/** @param {Timer} timer */
function fire(timer) {
  schedule.pop();
  alarmed = undefined;
  elapsed = Math.max(elapsed, timer.due);
  if (timer.repeats) enqueue(timer);
  else timers.delete(timer.id);
  timer.callback();
}

/** Blocks for the next answer or timer. Returns false if there is none to wait for. */
export function awaitEvent() {
  const timer = nextTimer();
  const wait = timer ? Math.max(0, timer.realDue - realNow()) : 0;
  if (awaitsAnswers()) {
    sendHeldBack();
    if (timer && timer !== alarmed) setAlarm(wait);
    alarmed = timer;
    if (timer && alarmHasRung()) fire(timer);
    else receive();
  } else if (timer) {
    if (wait) Atomics.wait(sleeper, 0, 0, wait);
    fire(timer);
  } else return false;
  return true;
}

/** Clears every timer, and says whether the code was waiting for any. */
export function abandonTimers() {
  const pending = timers.size > 0 && [...timers.values()].some((timer) => !timer.background);
  timers.clear();
  schedule = [];
  alarmed = undefined;
  return pending;
}

/** @param {boolean} repeats */
const starter = (repeats) =>
/** @param {Function} callback @param {unknown} [delay] @param {unknown[]} args */
(callback, delay, ...args) => new Timer(() => callback(...args), delay, repeats);
/** @param {unknown} timer */
const clear = (timer) => void timers.delete(Number(timer));

export const timerFunctions = {
  setTimeout: starter(false),
  setInterval: starter(true),
  /** @param {Function} callback @param {unknown[]} args */
  setImmediate: (callback, ...args) => new Timer(() => callback(...args), 0, false),
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
};

/** @param {number} delay */
function timeoutSignal(delay) {
  const controller = new AbortController();
  const reason = new DOMException("The operation was aborted due to timeout", "TimeoutError");
  new Timer(() => controller.abort(reason), delay, false).unref();
  return controller.signal;
}

function installDate() {
  /** @param {unknown[]} args */
  function Date(...args) {
    if (!new.target) return new RealDate(now()).toString();
    return Reflect.construct(RealDate, args.length ? args : [now()], new.target);
  }
  Date.prototype = RealDate.prototype;
  RealDate.prototype.constructor = Date;
  Object.assign(globalThis, { Date: Object.assign(Date, { now, parse: RealDate.parse, UTC: RealDate.UTC }) });
}

function installTemporal() {
  const instant = () => Temporal.Instant.fromEpochMilliseconds(now());
  const zoned = (zone = "UTC") => instant().toZonedDateTimeISO(zone);
  Object.assign(Temporal.Now, {
    instant,
    zonedDateTimeISO: zoned,
    plainDateTimeISO: (zone = "UTC") => zoned(zone).toPlainDateTime(),
    plainDateISO: (zone = "UTC") => zoned(zone).toPlainDate(),
    plainTimeISO: (zone = "UTC") => zoned(zone).toPlainTime(),
  });
}

/** Given no date, these would read the real clock. */
function installDateFormats() {
  const formats = Intl.DateTimeFormat.prototype;
  const boundFormat = Object.getOwnPropertyDescriptor(formats, "format")?.get;
  const toParts = formats.formatToParts;
  Object.defineProperty(formats, "format", {
    get() {
      return (date = now()) => boundFormat?.call(this)(date);
    },
  });
  formats.formatToParts = function (date = now()) {
    return toParts.call(this, date);
  };
}

export function installClock() {
  installDate();
  installTemporal();
  installDateFormats();
  performance.now = sinceStart;
  Object.defineProperty(performance, "timeOrigin", { get: () => origin });
  AbortSignal.timeout = timeoutSignal;
}
