// Loads the pieces of a diff as the reader comes to them: their rows, or only their colours.
import { fetchPage, reasonOf } from "./follow.js";

const RETRY_MS = 5000;

/** Those that are in sight and still lack something. @type {Set<HTMLElement>} */
const wanted = new Set();
let isLoading = false;

/** @type {(piece: Element) => void} */
let onRows = () => {};

const observer = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    const piece = /** @type {HTMLElement} */ (target);
    if (isIntersecting) wanted.add(piece);
    else wanted.delete(piece);
  }
  if (!isLoading) loadWanted();
}, { rootMargin: "0px 0px 600px" });

async function load(/** @type {HTMLElement} */ piece) {
  const { rows, colours } = piece.dataset;
  const table = (await fetchPage(rows ?? colours ?? "")).querySelector("table.rows");
  if (!table) return;
  if (rows) {
    piece.replaceChildren(table);
    onRows(piece);
  } else {
    // The rows stay, since they may hold comments and the keyboard's place.
    const coloured = table.querySelectorAll("td.code");
    piece.querySelectorAll("td.code").forEach((cell, index) => cell.replaceWith(coloured[index]));
  }
  delete piece.dataset.rows;
  delete piece.dataset.colours;
}

/** One at a time, since each pushes the next out of sight. */
async function loadWanted() {
  isLoading = true;
  for (const piece of wanted) {
    wanted.delete(piece);
    observer.unobserve(piece);
    await load(piece).catch((error) => {
      piece.querySelector(".more")?.replaceChildren(`These lines cannot be loaded. ${reasonOf(error)}`);
      setTimeout(() => observer.observe(piece), RETRY_MS);
    });
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  }
  isLoading = false;
}

/** @param {Element} part @param {(piece: Element) => void} whenRowsCome */
export function watchPieces(part, whenRowsCome) {
  onRows = whenRowsCome;
  for (const piece of part.querySelectorAll(".piece[data-rows], .piece[data-colours]")) observer.observe(piece);
}

// Whoever picks a folded file from the list wants to read it.
document.addEventListener("click", (event) => {
  const anchor = /** @type {Element} */ (event.target).closest(".files a")?.getAttribute("href");
  if (anchor) document.querySelector(anchor)?.setAttribute("open", "");
});
