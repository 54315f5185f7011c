// What is being written is kept in the browser until it has been sent.

/** The name of what `element` belongs to, such as a task. */
export function ownerOf(/** @type {Element} */ element) {
  return element.closest("[data-drafts]")?.getAttribute("data-drafts");
}

export function readDraft(/** @type {string} */ owner, /** @type {string} */ name) {
  return localStorage.getItem(`${owner}\n${name}`);
}

/** @param {string} owner @param {string} name @param {string | null} text `null` forgets it. */
export function keepDraft(owner, name, text) {
  if (text === null) localStorage.removeItem(`${owner}\n${name}`);
  else localStorage.setItem(`${owner}\n${name}`, text);
}

export function forgetDrafts(/** @type {string} */ owner) {
  for (const key of Object.keys(localStorage)) {
    if (key.startsWith(`${owner}\n`)) localStorage.removeItem(key);
  }
}

/** @typedef {HTMLInputElement} Field */

const fieldsOf = (/** @type {Element} */ part) => /** @type {NodeListOf<Field>} */ (part.querySelectorAll("[data-draft]"));
const nameOf = (/** @type {Field} */ field) => `${field.form?.getAttribute("action")} ${field.name}`;

function discard(/** @type {HTMLFormElement} */ form) {
  for (const field of fieldsOf(form)) {
    keepDraft(ownerOf(field) ?? "", nameOf(field), null);
    field.classList.remove("restored");
  }
  form.querySelector(".draft")?.remove();
  form.reset();
  form.dispatchEvent(new Event("input", { bubbles: true }));
}

/** A draft must not be sent unseen. */
function mark(/** @type {Field} */ field) {
  const form = /** @type {HTMLFormElement} */ (field.form);
  field.classList.add("restored");
  field.closest("details")?.setAttribute("open", "");
  if (form.querySelector(".draft")) return;
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Discard the draft" });
  button.addEventListener("click", () => discard(form));
  const note = Object.assign(document.createElement("p"), { className: "callout warn draft" });
  note.append("What is marked is from a draft that you did not send. ", button);
  form.prepend(note);
}

export function restoreDrafts(/** @type {Element} */ part) {
  const isASecondTry = document.querySelector("#notice.bad") !== null;
  for (const field of fieldsOf(part)) {
    const owner = ownerOf(field);
    if (!owner) continue;
    const isAChoice = field.type === "radio" || field.type === "checkbox";
    // A choice is for the task as it was then, so it comes back only with the refusal of its form.
    if (isAChoice && !isASecondTry) keepDraft(owner, nameOf(field), null);
    const draft = readDraft(owner, nameOf(field));
    if (draft !== null && isAChoice) {
      field.checked = draft === field.value;
      if (field.checked && !field.defaultChecked) mark(field);
    } else if (draft !== null && draft !== field.value) {
      field.value = draft;
      mark(field);
    }
    field.addEventListener("input", () => keepDraft(owner, nameOf(field), isAChoice && !field.checked ? "" : field.value));
  }
  for (const link of part.querySelectorAll("[data-discards]")) {
    link.addEventListener("click", () => forgetDrafts(ownerOf(link) ?? ""));
  }
}
