// Keeps the first page current. Everything else works without this file.

const REFRESH_MS = 2000;

/** A reload would lose what is being typed, or the place of somebody who uses the keyboard. */
function isInUse() {
  return document.querySelector("details[open]") !== null || document.activeElement !== document.body;
}

/** @param {HTMLElement} live */
async function refresh(live) {
  const response = await fetch("/live");
  if (!response.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("live");
  if (fresh?.dataset.stamp !== live.dataset.stamp) {
    if (!isInUse()) return location.reload();
    document.getElementById("changed")?.removeAttribute("hidden");
  }
  for (const selector of ["#output", "#elapsed"]) {
    const [shown, latest] = [live.querySelector(selector), fresh?.querySelector(selector)];
    if (shown && latest && shown.textContent !== latest.textContent) shown.textContent = latest.textContent;
  }
}

const live = document.getElementById("live");
while (live) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  // A board that has been stopped may be started again.
  if (!document.hidden) await refresh(live).catch(() => {});
}
