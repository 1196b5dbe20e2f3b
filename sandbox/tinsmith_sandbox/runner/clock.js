// Time as the code sees it. It moves only with what is delivered to the code, and with what the code does,
// so that a call which is run again sends the same requests. A new timer still waits in real time.

import { alarmHasRung, answered, awaitsAnswers, nextName, receive, setAlarm } from "./channel.js";

// Each look at the clock moves it, so that a busy-wait ends.
const CREEP_MS = 0.001;
// Less than this is no skip, but the rounding of two clocks.
const CLOCK_SLACK_MS = 50;
const MAX_DELAY_MS = 2 ** 31 - 1;

const RealDate = Date;
const realNow = performance.now.bind(performance);
const sleeper = new Int32Array(new SharedArrayBuffer(4));

let origin = 0;
let elapsed = 0;
let realOrigin = 0;
/** How far the clock is ahead of this process's life, as after a wait for a person. Timers ignore that. */
let skipped = 0;
let lastTimerId = 0;
/**
 * The last to fire comes first. An entry stays until its turn, even if it has been cleared or has fired.
 * @type {{ name: string, turn: number }[]}
 */
let schedule = [];
/** @type {Map<number, Timer>} */
const timers = new Map();
/** @type {Map<string, Timer>} */
const timersByName = new Map();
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
  realOrigin = realNow();
  elapsed = skipped = lastTimerId = 0;
}

export const clockReading = () => elapsed;

/** @param {number} reading Milliseconds since the call began. The clock never goes back. */
export function moveClock(reading) {
  elapsed = Math.max(elapsed, reading);
}

/** @param {number} time That of an answer. */
export const advanceClockTo = (time) => moveClock(time - origin);

class Timer {
  id = ++lastTimerId;
  background = false;
  name = "";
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
  const started = realNow();
  skipped = Math.max(skipped, elapsed - (started - realOrigin) - CLOCK_SLACK_MS);
  timer.due = elapsed + timer.delay;
  timer.realDue = started + timer.delay;
  timersByName.set(timer.name = nextName(`timer ${Math.round(timer.delay)}`), timer);
  const turn = timer.due - skipped;
  let [low, high] = [0, schedule.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (schedule[middle].turn > turn) low = middle + 1;
    else high = middle;
  }
  schedule.splice(low, 0, { name: timer.name, turn });
}

/** @param {string} name */
export const pendingTimer = (name) => timersByName.get(name);

function nextTimer() {
  for (; schedule.length; schedule.pop()) {
    const timer = pendingTimer(schedule[schedule.length - 1].name);
    if (timer) return timer;
  }
}

/** @param {unknown} id */
function clear(id) {
  timersByName.delete(timers.get(Number(id))?.name ?? "");
  timers.delete(Number(id));
}

/** @param {Timer} timer */
export function fire(timer) {
  alarmed = undefined;
  timersByName.delete(timer.name);
  if (timer.repeats) enqueue(timer);
  else timers.delete(timer.id);
  timer.callback();
}

/** Returns the next timer if it is due. Or else blocks for it, or for a frame from the host. */
export function awaitTimer() {
  if (answered.size) return;
  const timer = nextTimer();
  const wait = timer ? Math.max(0, timer.realDue - realNow()) : 0;
  if (!awaitsAnswers()) {
    if (wait) Atomics.wait(sleeper, 0, 0, wait);
    return timer;
  }
  if (timer && timer !== alarmed) setAlarm(wait);
  alarmed = timer;
  if (timer && alarmHasRung()) return timer;
  receive();
}

/** Clears every timer, and says whether the code was waiting for any. */
export function abandonTimers() {
  const pending = timers.size > 0 && [...timers.values()].some((timer) => !timer.background);
  timers.clear();
  timersByName.clear();
  schedule = [];
  alarmed = undefined;
  return pending;
}

/** @param {boolean} repeats */
const starter = (repeats) =>
/** @param {Function} callback @param {unknown} [delay] @param {unknown[]} args */
(callback, delay, ...args) => new Timer(() => callback(...args), delay, repeats);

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

/** A new file's `lastModified` would be read from the real clock too. */
function installFileTimes() {
  globalThis.File = new Proxy(File, {
    construct(RealFile, [parts, name, options], subclass) {
      const timed = { ...options, lastModified: options?.lastModified ?? now() };
      return Reflect.construct(RealFile, [parts, name, timed], subclass);
    },
  });
}

export function installClock() {
  installDate();
  installTemporal();
  installDateFormats();
  installFileTimes();
  performance.now = sinceStart;
  Object.defineProperty(performance, "timeOrigin", { get: () => origin });
  AbortSignal.timeout = timeoutSignal;
}
