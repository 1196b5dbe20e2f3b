// Forms that send JSON: <form method="dialog" data-send="POST /workspaces" data-then="/ui/w/{id}">.
// With that method the browser sends nothing itself, so a form never puts a secret in the address.
// A form with a file sends that as the body, and its other fields as the query. So does a DELETE its fields.
//
// data-confirm  A question to ask first.
// data-then     Where to go next, filled in from the answer. Without it, the page is refreshed.
// data-into     The id of a region that shows `then` in place.
// data-leave    The field of the answer that holds another site's address, to go to.
// data-reveal   The field of the answer to show in the form's `data-revealed` snippet.
// data-also     With `into` or `reveal`, the id of a part to refresh.

import { all, load, refresh } from "./regions.js";
import { Problem, report, request } from "./server.js";

const LONGEST_LEAVING_MS = 10_000;

/** An integer past 2^53 is sent as it was typed, since a number would round it. */
function exactly(/** @type {unknown} */ value, typed = "") {
  const isLong = /^-?\d+$/.test(typed) && !Number.isSafeInteger(value);
  return isLong ? Reflect.get(JSON, "rawJSON")(typed) : value;
}

/** @param {string} text */
const parseExactly = (text) =>
  JSON.parse(text, (_, value, /** @type {any} */ context = undefined) => exactly(value, context?.source));

/** @param {HTMLInputElement} field */
function valueOf(field) {
  if (field.dataset.as?.startsWith("json")) {
    try {
      return parseExactly(field.value);
    } catch (error) {
      if (field.dataset.as === "json_or_text") return field.value;
      throw new Problem({ message: `${field.name || "This"} is not valid JSON.`, hint: String(error) });
    }
  }
  if (field.type === "checkbox" && field.dataset.as !== "list") return true;
  if (field.type !== "number") return field.value;
  return exactly(field.valueAsNumber, field.value.replace(/^(-?)0+/, "$1"));
}

/**
 * Empty fields are left out, or null if marked `data-null`. A field marked `data-whole` is the body itself.
 * @param {HTMLFormElement} form
 */
function bodyOf(form, /** @type {HTMLElement | null} */ submitter) {
  /** @type {Record<string, any>} */
  const body = Object.create(null);
  const fields = [
    ...all(form, "input:not([type=file]), select, textarea"),
    ...(submitter?.matches("[name]") ? [submitter] : []),
  ];
  for (const field of /** @type {HTMLInputElement[]} */ (fields)) {
    if (field.value === "" && "null" in field.dataset) body[field.name] = null;
    if (field.value === "" || field.matches(":is([type=checkbox], [type=radio]):not(:checked)")) continue;
    if ("whole" in field.dataset) return valueOf(field);
    if (field.dataset.as === "list") (body[field.name] ??= []).push(valueOf(field));
    else body[field.name] = valueOf(field);
  }
  return body;
}

/** @param {HTMLFormElement} form @param {string} text @param {string} [warning] */
function reveal(form, text, warning) {
  const [place] = all(form, "[data-revealed]");
  all(place, ".code")[0].textContent = text;
  place.hidden = false;
  if (warning) report(form, new Problem({ message: warning }));
}

/** A file's path keeps its slashes. */
const inPath = (/** @type {unknown} */ value) => String(value).split("/").map(encodeURIComponent).join("/");

/** Waits while the next page comes, so that the form stays busy and is not sent again. @param {string} url */
function goTo(url) {
  location.assign(url);
  return new Promise((resolve) => {
    for (const back of ["pageshow", "hashchange"]) addEventListener(back, resolve, { once: true });
    setTimeout(resolve, LONGEST_LEAVING_MS); // the person may have stopped it
  });
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} submitter */
async function send(form, submitter) {
  // By attribute: a field named "dataset" or "id" would hide the form's own property.
  const setting = (/** @type {string} */ name) =>
    submitter?.getAttribute(`data-${name}`) ?? form.getAttribute(`data-${name}`) ?? "";
  if (setting("confirm") && !confirm(setting("confirm"))) return;
  for (const earlier of all(form, "[data-revealed]")) earlier.hidden = true;
  // Asked first: by the time of the answer, an update may have taken the form off the page.
  const updatesItself = form.closest("[data-watch], :has(> [data-poll-from])");
  const [method, url] = setting("send").split(" ");
  const fields = bodyOf(form, submitter);
  const file = /** @type {HTMLInputElement | null} */ (form.querySelector("[type=file]"))?.files?.[0];
  const query = Object.entries(fields).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  const text = file || (method === "DELETE" && query.length)
    ? await request(`${url}?${new URLSearchParams(query)}`, { method, body: file })
    : await request(url, { method, body: JSON.stringify(fields) });
  form.setAttribute("data-sent", "");
  const answer = JSON.parse(text || "{}");
  const then = setting("then").replace(/{(\w+)}/g, (_, name) => inPath(answer[name]));
  const into = document.getElementById(setting("into"));
  if (setting("leave")) await goTo(answer[setting("leave")]);
  else if (setting("reveal")) reveal(form, answer[setting("reveal")], answer.warning);
  else if (into) await load(into, then);
  else if (then) await goTo(then);
  else if (!updatesItself) await refresh();
  if (setting("also")) await refresh([setting("also")]);
}

/** Runs `work` once at a time, with the form shown as busy and any failure shown in it. */
export async function busy(/** @type {HTMLElement} */ form, /** @type {() => Promise<unknown>} */ work) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  report(form);
  try {
    await work();
  } catch (error) {
    report(form, error);
  } finally {
    form.ariaBusy = null;
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement && form.matches("[data-send]"))) return;
  event.preventDefault();
  busy(form, () => send(form, event.submitter));
});

document.addEventListener("keydown", (event) => {
  const field = event.target;
  if (event.key !== "Enter") return;
  // Enter in the reason for a refusal would press the first button, which allows.
  if (field instanceof HTMLInputElement && field.closest("[data-click-only]")) event.preventDefault();
  if (field instanceof HTMLTextAreaElement && (event.ctrlKey || event.metaKey)) {
    if (field.form?.matches("[data-send]")) field.form.requestSubmit();
  }
});
