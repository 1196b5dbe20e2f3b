// Talking to the server, and showing what went wrong.

export class Problem extends Error {
  /** @param {{message: string, hint?: string | null, code?: string, file?: string, line?: number}} error */
  constructor({ message, hint, code, file, line }) {
    super(message);
    this.hint = hint;
    this.code = code;
    this.file = file;
    this.line = line;
  }
}

const UNREACHABLE = {
  message: "The server did not answer.",
  hint: "Check that it is running, then try again.",
};

/** @param {number} status @param {string} body */
function problemIn(status, body) {
  if (status === 401) {
    return new Problem({ message: "You are logged out.", hint: "Log in again in another tab." });
  }
  try {
    return new Problem(JSON.parse(body).error);
  } catch {
    const [message, hint] = [...parse(body).querySelectorAll(".problem p")].map((line) => line.textContent);
    return new Problem({ message: message ?? `The server answered ${status}.`, hint });
  }
}

/** The text of the answer. @param {string} url @param {RequestInit} [options] */
export async function request(url, options) {
  const unreachable = () => Promise.reject(new Problem(UNREACHABLE));
  const response = await fetch(url, options).catch(unreachable);
  const text = await response.text().catch(unreachable);
  if (!response.ok) throw problemIn(response.status, text);
  return text;
}

/**
 * `fetch` cannot tell how much has been sent.
 * @param {string} method @param {string} url @param {File} file @param {(share: number) => void} onProgress
 * @returns {Promise<any>}
 */
export function upload(method, url, file, onProgress) {
  return new Promise((resolve, reject) => {
    const sending = new XMLHttpRequest();
    sending.open(method, url);
    if (method === "PUT") sending.setRequestHeader("If-Match", '""'); // only where there is no such file
    sending.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    sending.onerror = () => reject(new Problem(UNREACHABLE));
    sending.onload = () => {
      if (sending.status < 300) resolve(JSON.parse(sending.responseText));
      else reject(problemIn(sending.status, sending.responseText));
    };
    sending.send(file);
  });
}

/** @param {string} html Rendered by the server, which has escaped all text in it. */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

/** @param {string} url @param {RequestInit} [options] */
export async function fetchHtml(url, options) {
  return parse(await request(url, options));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {(Node | string)[]} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Shows a failure at the end of `place`, in place of the last one. @param {Element} place @param {unknown} [error] */
export function report(place, error) {
  place.querySelector(":scope > .problem[role=alert]")?.remove();
  if (!error) return;
  if (!(error instanceof Problem)) throw error;
  const shown = element("div", { className: "problem", role: "alert" }, element("p", {}, error.message));
  place.append(shown);
  if (error.code) adviceOn(error).then((advice) => shown.append(advice));
  else if (error.hint) shown.append(element("p", { className: "hint" }, error.hint));
}

/** The server words the hint of its own error for a page, and adds the button. @param {Problem} problem */
function adviceOn(problem) {
  const body = JSON.stringify({ ...problem, message: problem.message });
  const options = { method: "POST", body, headers: { "Content-Type": "application/json" } };
  return fetchHtml(document.body.dataset.advice ?? "", options).catch(() => "");
}
