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

export function restoreDrafts(/** @type {Element} */ part) {
  const fields = /** @type {NodeListOf<HTMLInputElement>} */ (part.querySelectorAll("[data-draft]"));
  for (const field of fields) {
    const owner = ownerOf(field);
    if (!owner) continue;
    const name = `${field.form?.getAttribute("action")} ${field.name}`;
    const draft = readDraft(owner, name);
    // A draft must not be sent unseen.
    if (draft) field.closest("details")?.setAttribute("open", "");
    const isTicked = field.type === "radio" || field.type === "checkbox";
    if (draft !== null && isTicked) field.checked = draft === field.value;
    else if (draft !== null) field.value = draft;
    field.addEventListener("input", () => keepDraft(owner, name, isTicked && !field.checked ? "" : field.value));
  }
}
