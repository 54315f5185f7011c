// Keeps a page current by replacing those of its regions that have changed.

const PAUSE_MS = 2000;
const PATIENCE_MS = 30_000;

/** The board gets this many times as long to rest as it took to answer. */
const REST_FACTOR = 10;

const FOCUSABLE = "a, button, summary, [tabindex]";

class Refusal extends Error {}

/** A page of the board. It fails with a message for the reader. */
export async function fetchPage(/** @type {string} */ address) {
  const response = await fetch(address, { headers: { "x-from-script": "yes" }, signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.status === 401) throw new Refusal("This browser is logged out. Open a new link.");
  if (!response.ok) throw new Refusal(page.querySelector("main p")?.textContent ?? `The board answers ${response.status}.`);
  return page;
}

export function reasonOf(/** @type {unknown} */ error) {
  return error instanceof Refusal ? error.message : "The board does not answer.";
}

/** Whether somebody has selected some of it, or has scrolled back in its log. */
function isBeingRead(/** @type {Element} */ region) {
  const selection = getSelection();
  if (selection && !selection.isCollapsed && region.contains(selection.anchorNode)) return true;
  const log = region.querySelector(".at-end");
  return log !== null && log.scrollHeight - log.scrollTop - log.clientHeight > 40;
}

/** What is unfolded stays so, and the keyboard keeps its place. */
function replace(/** @type {Element} */ shown, /** @type {Element} */ fresh) {
  const folds = fresh.querySelectorAll("details");
  shown.querySelectorAll("details").forEach((fold, index) => folds[index]?.toggleAttribute("open", fold.open));
  const focused = shown.contains(document.activeElement) ? document.activeElement : null;
  shown.replaceWith(fresh);
  if (!focused) return;
  const label = (/** @type {Element} */ element) => element.getAttribute("href") ?? (element.matches("pre") ? "" : element.textContent);
  const candidates = /** @type {NodeListOf<HTMLElement>} */ (fresh.querySelectorAll(FOCUSABLE));
  const same = [...candidates].find((other) => other.tagName === focused.tagName && label(other) === label(focused));
  same?.focus({ preventScroll: true });
}

/** @param {Document} page @param {(part: Element) => void} enliven */
function takeRegions(page, enliven) {
  // Outer ones come first, so an inner one is never put under another's heading.
  for (const fresh of page.querySelectorAll("[data-stamp]")) {
    const shown = document.getElementById(fresh.id);
    if (!shown || shown.dataset.stamp === fresh.getAttribute("data-stamp")) continue;
    // The rest of a sentence would be taken for shortcuts.
    const box = shown.querySelector("textarea:focus");
    if (/** @type {HTMLTextAreaElement | null} */ (box)?.value) shown.classList.add("over");
    else shown.classList.remove("over");
    if (shown.closest(".over")) continue;
    const holdsOthers = shown.querySelector("[data-stamp]") !== null;
    if (!holdsOthers && isBeingRead(shown)) continue;
    replace(shown, fresh);
    enliven(fresh);
  }
  if (page.querySelector("h1")) document.title = page.title;
  document.body.dataset.follows = page.body.dataset.follows ?? document.body.dataset.follows;
  const onward = document.querySelector("a[data-go]")?.getAttribute("href");
  if (onward) location.replace(onward);
}

function sayLost(/** @type {string} */ text) {
  const notice = document.getElementById("lost");
  if (!notice || notice.textContent === text) return;
  notice.textContent = text;
  notice.hidden = text === "";
  document.body.classList.toggle("lost", text !== "");
}

/** It is cut short when the reader comes back to the page. */
function pause(/** @type {number} */ ms) {
  const ended = new AbortController();
  const waited = new Promise((resolve) => {
    setTimeout(resolve, ms);
    document.addEventListener("visibilitychange", resolve, { signal: ended.signal });
  });
  return waited.finally(() => ended.abort());
}

/** Never ends. @param {(part: Element) => void} enliven */
export async function follow(enliven) {
  let heardAt = new Date();
  let restMs = 0;
  for (;;) {
    await pause(Math.max(PAUSE_MS, restMs));
    if (document.hidden) continue;
    const askedAt = Date.now();
    try {
      takeRegions(await fetchPage(document.body.dataset.follows || location.href), enliven);
      heardAt = new Date();
      restMs = Math.min((heardAt.getTime() - askedAt) * REST_FACTOR, PATIENCE_MS);
      sayLost("");
    } catch (error) {
      restMs = 0;
      sayLost(`The connection is lost, and this page is as of ${heardAt.toLocaleTimeString()}. ${reasonOf(error)}`);
    }
  }
}
