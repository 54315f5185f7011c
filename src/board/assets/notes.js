// Comments on lines of a diff. They are drafts until the task is sent back.
import { keepDraft, ownerOf, readDraft } from "./drafts.js";

/**
 * The server reads all but `anchor`, which tells the row that it stands below.
 * @typedef {{path: string, round: number, first: number, last: number, is_of_old: boolean, quote: string, text: string, anchor: string}} Note
 * @typedef {HTMLTableRowElement} Row
 */

export const LINES = "tr.kept, tr.added, tr.removed";
const SIGNS = new Map([["kept", " "], ["added", "+"], ["removed", "-"]]);

const panel = document.getElementById("send-back");
const owner = panel && ownerOf(panel);

/** @type {Note[]} */
let notes = [];

/** The row of each note that is on this page. @type {Map<Note, Row>} */
const editors = new Map();

/** Where the chosen lines begin, and where the reader is. @type {{from: Row, to: Row} | null} */
let choice = null;

/** The last one that was begun, while nothing is written in it. @type {Note | null} */
let blank = null;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {object} properties @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const fileOf = (/** @type {Element} */ row) => /** @type {HTMLElement} */ (row.closest(".file"));
const numberIn = (/** @type {Row} */ row, /** @type {number} */ column) => Number(row.cells[column].textContent);
const quoted = (/** @type {Row} */ row) => (SIGNS.get(row.classList[0]) ?? "") + row.cells[2].textContent;

/** A line of the new file has the same one in a round's diff as in the whole change. */
function anchorOf(/** @type {Row} */ row) {
  return `${numberIn(row, 1) || -numberIn(row, 0)} ${row.cells[2].textContent}`;
}

function placeOf(/** @type {Note} */ { first, last, is_of_old }) {
  return `${is_of_old ? "removed " : ""}${first === last ? `line ${first}` : `lines ${first} to ${last}`}`;
}

function chosenRows() {
  if (!choice) return [];
  const rows = [.../** @type {NodeListOf<Row>} */ (fileOf(choice.to).querySelectorAll(`${LINES}, tr.hunk`))];
  const ends = [rows.indexOf(choice.from), rows.indexOf(choice.to)];
  return rows.slice(Math.min(...ends), Math.max(...ends) + 1);
}

export const chosenRow = () => choice?.to;

/** @param {Row} row @param {boolean} extending */
export function choose(row, extending) {
  for (const old of document.querySelectorAll("tr.chosen")) old.classList.remove("chosen");
  const from = extending && choice && fileOf(choice.from) === fileOf(row) ? choice.from : row;
  choice = { from, to: row };
  for (const chosen of chosenRows()) chosen.classList.add("chosen");
  row.tabIndex = -1;
  row.focus();
}

function remove(/** @type {Note} */ note) {
  notes = notes.filter((other) => other !== note);
  editors.get(note)?.remove();
  editors.delete(note);
  if (blank === note) blank = null;
  keep();
}

function removeButton(/** @type {Note} */ note) {
  return make("button", { type: "button", onclick: () => remove(note) }, "Remove");
}

/** Stores them, and shows them where the task is sent back. Each is there, even if its line is not. */
function keep() {
  if (!owner || !panel) return;
  const written = notes.filter((note) => note.text.trim() !== "");
  const json = JSON.stringify(written);
  keepDraft(owner, "notes", written.length > 0 ? json : null);
  panel.querySelector("[name=notes]")?.setAttribute("value", json);
  const items = written.map((note) => {
    const words = make("div", {}, make("code", {}, note.path), ` ${placeOf(note)}`, make("p", { className: "lines" }, note.text));
    return make("li", { className: "row" }, words, removeButton(note));
  });
  document.getElementById("notes")?.replaceChildren(...items);
  Object.assign(document.getElementById("note-count") ?? {}, { textContent: written.length, hidden: written.length === 0 });
  const hasWritten = written.length > 0 || Boolean(panel.querySelector("textarea")?.value.trim());
  for (const warning of document.querySelectorAll(".unsent")) warning.toggleAttribute("hidden", !hasWritten);
  document.getElementById("wordless")?.toggleAttribute("hidden", hasWritten);
}

/** Returns its box for writing. @param {Note} note @param {Row} row */
function openEditor(note, row) {
  const box = make("textarea", { rows: 2, value: note.text, placeholder: "For a range, press another line's number first" });
  box.addEventListener("input", () => {
    note.text = box.value;
    if (blank === note) blank = null;
    keep();
  });
  box.addEventListener("keydown", (event) => {
    const isDone = event.key === "Escape" || (event.key === "Enter" && (event.ctrlKey || event.metaKey));
    // While an input method composes, these keys are its own.
    if (!isDone || event.isComposing) return;
    if (note.text.trim() === "") remove(note);
    choose(row, false);
  });
  const label = make("label", {}, `Your comment on ${placeOf(note)}`, box);
  const hint = make("span", { className: "small muted" }, "It is sent when you send the task back.");
  const editor = make("div", { className: "note" }, label, make("div", { className: "row" }, hint, removeButton(note)));
  const aside = make("tr", { className: "aside" }, make("td", { colSpan: 3 }, editor));
  row.after(aside);
  editors.set(note, aside);
  return box;
}

export function commentOnChoice() {
  const rows = chosenRows();
  const last = rows.at(-1);
  if (!last?.closest("[data-takes-notes]")) return;
  if (blank) remove(blank);
  const numbersIn = (/** @type {number} */ column) => rows.map((row) => numberIn(row, column)).filter(Boolean);
  const isOfOld = numbersIn(1).length === 0;
  const numbers = numbersIn(isOfOld ? 0 : 1);
  blank = {
    path: fileOf(last).dataset.path ?? "",
    round: Number(document.getElementById("change")?.dataset.round),
    first: numbers[0],
    last: numbers[numbers.length - 1],
    is_of_old: isOfOld,
    quote: rows.map(quoted).join("\n"),
    text: "",
    anchor: anchorOf(last),
  };
  notes.push(blank);
  openEditor(blank, last).focus();
}

/** Puts each note below its line, if `part` has that. */
export function placeNotes(/** @type {Element} */ part) {
  for (const note of notes.filter((note) => !editors.has(note))) {
    const rows = /** @type {NodeListOf<Row>} */ (part.querySelectorAll(LINES));
    const row = [...rows].find((row) => fileOf(row).dataset.path === note.path && anchorOf(row) === note.anchor);
    if (row) openEditor(note, row);
  }
}

function readNotes() {
  for (const editor of editors.values()) editor.remove();
  editors.clear();
  blank = null;
  notes = JSON.parse(readDraft(owner ?? "", "notes") ?? "[]");
  placeNotes(document.body);
  keep();
}

export function takeNotes() {
  if (!owner || !panel) return;
  readNotes();
  panel.addEventListener("input", keep);
  // Another tab may have the same task open.
  addEventListener("storage", (event) => event.key === `${owner}\nnotes` && readNotes());
  document.addEventListener("click", (event) => {
    const number = /** @type {Element} */ (event.target).closest("td:not(.code)");
    const row = /** @type {Row | null | undefined} */ (number?.closest(LINES));
    if (!row) return;
    // A finger has no shift key.
    choose(row, event.shiftKey || blank !== null);
    commentOnChoice();
  });
}
