// The keyboard's shortcuts. A link or button takes part by having `data-key`.
import { LINES, choose, chosenRow, commentOnChoice } from "./notes.js";

const all = (/** @type {string} */ selector) => [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(selector))];

function isInSight(/** @type {Element} */ element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/**
 * The one `step` away from `current`. If the reader has scrolled away from that, the first in sight.
 * @param {HTMLElement[]} elements @param {Element | null | undefined} current @param {number} step
 */
function beside(elements, current, step) {
  const position = elements.findIndex((element) => element === current);
  if (position >= 0 && isInSight(elements[position])) return elements[position + step] ?? elements[position];
  return elements.find((element) => element.getBoundingClientRect().top >= 0) ?? elements.at(-1);
}

/** @param {number} step @param {boolean} extending */
function stepLine(step, extending) {
  const lines = all(`.file[open] :is(${LINES})`);
  if (lines.length === 0) return beside(all("a.entry"), document.activeElement, step)?.focus();
  const fileJustReached = document.activeElement?.matches(".file > summary") && document.activeElement.parentElement;
  const line = (fileJustReached && lines.find((line) => fileJustReached.contains(line))) || beside(lines, chosenRow(), step);
  choose(/** @type {HTMLTableRowElement} */ (line), extending);
}

function stepFile(/** @type {number} */ step) {
  const file = beside(all("details.file"), document.activeElement?.closest(".file"), step);
  file?.querySelector("summary")?.focus({ preventScroll: true });
  file?.scrollIntoView();
}

/** Those that may be held down. */
const MOVES = new Map([
  ["j", () => stepLine(1, false)],
  ["k", () => stepLine(-1, false)],
  ["J", () => stepLine(1, true)],
  ["K", () => stepLine(-1, true)],
  ["]", () => stepFile(1)],
  ["[", () => stepFile(-1)],
  ["f", () => all(".files a")[0]?.focus()],
  ["c", commentOnChoice],
]);

function press(/** @type {KeyboardEvent} */ event) {
  const target = /** @type {HTMLElement} */ (event.target);
  if (event.isComposing) return;
  const hasCommandKey = event.ctrlKey || event.metaKey;
  // A key that is held down would go on to decide the next task.
  if (event.repeat && event.key === "Enter" && !target.matches("textarea")) return event.preventDefault();
  if (event.key === "Enter" && hasCommandKey && !event.repeat) return target.closest("form")?.requestSubmit();
  if (hasCommandKey && !event.getModifierState("AltGraph")) return;
  if (target.matches("input, textarea, select") || document.querySelector(":popover-open")) return;
  const move = MOVES.get(event.key);
  const control = event.repeat || event.altKey ? undefined : all("[data-key]").find((element) => element.dataset.key === event.key);
  if (!move && !control) return;
  event.preventDefault();
  move?.();
  control?.focus({ preventScroll: true });
  control?.click();
}

export function listenForKeys() {
  document.addEventListener("keydown", press);
}
