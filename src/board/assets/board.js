// Pages are rendered on the server. Reading and deciding work without any of these scripts.
import { watchPieces } from "./diff.js";
import { forgetDrafts, restoreDrafts } from "./drafts.js";
import { follow } from "./follow.js";
import { listenForKeys } from "./keys.js";
import { placeNotes, takeNotes } from "./notes.js";

const PLACE = "place";
const here = location.pathname + location.search;

/** Makes a part of the page work once it has come. */
function enliven(/** @type {Element} */ part) {
  restoreDrafts(part);
  watchPieces(part, placeNotes);
  for (const log of part.querySelectorAll(".at-end")) log.scrollTop = log.scrollHeight;
}

// The second click of a double click would hit whatever the first has put under the pointer.
document.addEventListener("click", (event) => {
  const target = /** @type {Element} */ (event.target);
  if (event.detail > 1 && target.closest("button")) event.preventDefault();
  if (target.closest("[data-dismiss]")) target.closest(".notice")?.remove();
});

// An action that leads back to this page leads back to this place on it.
document.addEventListener("submit", () => sessionStorage.setItem(PLACE, JSON.stringify({ address: here, top: scrollY })));

// A closed check has no height to scroll in.
document.addEventListener("toggle", (event) => {
  const opened = /** @type {Element} */ (event.target);
  for (const log of opened.querySelectorAll(".at-end")) log.scrollTop = log.scrollHeight;
}, true);

const sent = document.getElementById("notice")?.dataset.sent;
if (sent) forgetDrafts(sent);
enliven(document.body);
takeNotes();
listenForKeys();

const place = JSON.parse(sessionStorage.getItem(PLACE) ?? "null");
sessionStorage.removeItem(PLACE);
if (place?.address === here) scrollTo(0, place.top);

document.body.classList.add("scripted");
await follow(enliven);
