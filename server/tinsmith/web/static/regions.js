// Parts of a page that load late or change, without losing what the reader has opened, typed or focused.

import { fetchHtml, report } from "./server.js";

/** @param {ParentNode} root @param {string} selector @returns {HTMLElement[]} */
export function all(root, selector) {
  const own = root instanceof HTMLElement && root.matches(selector) ? [root] : [];
  return [...own, .../** @type {NodeListOf<HTMLElement>} */ (root.querySelectorAll(selector))];
}

/** @param {HTMLElement} region @param {string} url */
export async function load(region, url) {
  try {
    const content = await fetchHtml(url);
    carryOver(region, content);
    region.replaceChildren(content);
    loadShown(region);
  } catch (error) {
    region.replaceChildren();
    delete region.dataset.loaded;
    report(region, error);
  }
}

/** Loads each `data-load` region, but for those in a closed fold. @param {ParentNode} root */
export function loadShown(root) {
  for (const region of all(root, "[data-load]:not([data-loaded], details:not([open]) *)")) {
    region.dataset.loaded = "";
    load(region, region.dataset.load ?? "");
  }
}

/** @param {HTMLElement} old @param {HTMLElement} fresh */
export function replace(old, fresh) {
  if (old.isEqualNode(fresh) || (old.matches("[data-keep]") && fresh.matches("[data-keep]"))) return;
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const home = focused?.closest("[id]")?.id;
  carryOver(old, fresh);
  old.replaceWith(fresh);
  const twin = focused?.isConnected ? focused : home && document.getElementById(home);
  if (twin instanceof HTMLElement) {
    (twin instanceof HTMLDetailsElement ? twin.querySelector("summary") : twin)?.focus({
      preventScroll: true,
    });
  }
  loadShown(fresh);
}

/** @param {HTMLElement} old @param {ParentNode} fresh */
function carryOver(old, fresh) {
  for (const kept of all(old, "details[id], [data-keep]")) {
    const [twin] = all(fresh, `#${CSS.escape(kept.id)}`);
    if (twin instanceof HTMLDetailsElement && kept instanceof HTMLDetailsElement) {
      twin.open = kept.open;
      // What was loaded stays in view until its successor has come.
      const loaded = kept.querySelector(":scope > [data-loaded]");
      if (loaded) twin.querySelector(":scope > [data-load]")?.replaceChildren(...loaded.childNodes);
    } else if (twin?.matches("[data-keep]")) twin.replaceWith(kept);
  }
}

const FRAME = ["top", "main"];
let shown = FRAME.map((id) => document.getElementById(id)?.outerHTML).join();

/** Fetches this page again, and shows what has changed in the parts named. */
export async function refresh(ids = FRAME, { onlyIfChanged = false } = {}) {
  const fresh = await fetchHtml(location.href);
  const parts = ids.flatMap((id) => all(fresh, `#${id}`));
  const before = shown;
  shown = parts.map((part) => part.outerHTML).join();
  if (onlyIfChanged && shown === before) return;
  for (const part of parts) {
    const old = document.getElementById(part.id);
    if (old && !old.querySelector(".menu[open]")) replace(old, part);
  }
}
