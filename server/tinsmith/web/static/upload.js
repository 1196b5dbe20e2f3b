// Files that are dropped on the page or chosen, sent with progress: <div data-upload="POST /…?file={name}">.

import { busy } from "./forms.js";
import { all, refresh } from "./regions.js";
import { element, Problem, upload } from "./server.js";

/** @param {(files: File[]) => void} receive */
export function onFiles(receive) {
  const dragging = (/** @type {boolean} */ now) => document.body.classList.toggle("dragging", now);
  document.addEventListener("dragover", (event) => {
    if (dragging(event.dataTransfer?.types.includes("Files") ?? false)) event.preventDefault();
  });
  document.addEventListener("dragleave", () => dragging(false));
  document.addEventListener("drop", (event) => {
    dragging(false);
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    receive([...event.dataTransfer.files]);
  });
  document.addEventListener("change", ({ target }) => {
    if (!(target instanceof HTMLInputElement && target.files?.length)) return;
    receive([...target.files]);
    target.value = "";
  });
}

/** @param {Element} place Where the progress is shown. @param {string} route @param {File} file */
export async function sendFile(place, route, file) {
  const [method, url] = route.split(" ");
  const label = element("span", {}, `Sending ${file.name}…`);
  const bar = element("progress", { value: 0, ariaLabel: file.name });
  const line = place.appendChild(element("p", { className: "sending row", role: "status" }, label, bar));
  try {
    return await upload(method, url.replace("{name}", encodeURIComponent(file.name)), file, (share) => {
      bar.value = share;
      if (share < 1) return;
      bar.removeAttribute("value");
      label.textContent = `Reading ${file.name}…`;
    });
  } finally {
    line.remove();
  }
}

/** A new version of a spec takes the old one's place only if the person agrees. @param {HTMLElement} zone @param {File} file */
async function sendOrReplace(zone, file) {
  const route = zone.dataset.upload ?? "";
  try {
    return await sendFile(zone, route, file);
  } catch (problem) {
    if (!(problem instanceof Problem && problem.code === "spec_exists")) throw problem;
    const question = `${problem.message} Replace it with ${file.name}? The old one stays in the history.`;
    if (!confirm(question)) throw new Problem({ message: `${file.name} was not added. ${problem.message}` });
    return await sendFile(zone, `${route}&replace=true`, file);
  }
}

/** A file that is refused does not hold back the others. @param {HTMLElement} zone @param {File[]} files */
async function sendEach(zone, files) {
  /** @type {Problem[]} */
  const refused = [];
  for (const file of files) {
    await sendOrReplace(zone, file).catch((problem) => refused.push(problem));
  }
  await refresh();
  if (!refused.length) return;
  throw new Problem({ ...refused[0], message: refused.map(({ message }) => message).join("\n") });
}

const [zone] = all(document, "[data-upload]");
if (zone) onFiles((files) => busy(zone, () => sendEach(zone, files)));

// Pasted commands are sent as a file of them would be.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement && form.matches("#commands"))) return;
  event.preventDefault();
  const fields = new FormData(form);
  const file = new File([fields.get("commands") ?? ""], `${fields.get("spec")}.curl`);
  busy(form, () => sendEach(zone, [file]).then(() => form.reset()));
});
