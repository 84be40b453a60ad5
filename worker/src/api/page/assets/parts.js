// Loads the parts of a screen, and keeps those that are live up to date.

import { showTimes } from "./times.js";

const LIVE_PAUSE = 2000;

/** @returns {HTMLElement} */
function unreachable() {
  const notice = document.createElement("div");
  notice.className = "notice error";
  notice.role = "alert";
  notice.innerHTML = `<strong>No worker answers</strong><p>Check your connection, and any port-forward or Ingress.</p>
    <div class="actions"><button type="button" data-retry>Try again</button></div>`;
  return notice;
}

/**
 * @param {HTMLElement} part
 * @returns {Promise<string | undefined>} its HTML, unless no worker has answered
 */
async function fetchPart(part) {
  try {
    const response = await fetch(part.dataset.source ?? "");
    // The token has run out. A whole screen goes to sign in again, and comes back.
    if (response.status === 401 && !part.ariaBusy) location.reload();
    // A proxy's own error page is not ours to show.
    return response.headers.has("x-particular-version") ? await response.text() : undefined;
  } catch {
    return undefined;
  }
}

/**
 * @param {HTMLElement} part
 * @returns {Element[]}
 */
function rowsIn(part) {
  return [...part.querySelectorAll("tr[data-key]")];
}

/**
 * @param {HTMLElement} part
 * @param {string | undefined} html
 * @returns {void}
 */
function fill(part, html) {
  const known = new Set(rowsIn(part).map((row) => row.getAttribute("data-key")));
  if (html === undefined) part.replaceChildren(unreachable());
  else part.innerHTML = html;
  for (const row of part.ariaBusy ? [] : rowsIn(part)) {
    row.classList.toggle("fresh", !known.has(row.getAttribute("data-key")));
  }
  showTimes(part);
  part.ariaBusy = null;
}

/**
 * Whether replacing it would take something from under the reader's hands.
 * @param {HTMLElement} part
 * @returns {boolean}
 */
function isInUse(part) {
  const isSelected = getSelection()?.type === "Range" && getSelection()?.containsNode(part, true);
  return Boolean(isSelected || part.querySelector(":focus-visible, :checked[name=id], details[open], .plot:hover"));
}

/**
 * @param {HTMLElement} part
 * @returns {Promise<void>}
 */
async function load(part) {
  let shown = await fetchPart(part);
  fill(part, shown);
  let pause = LIVE_PAUSE;
  while (part.closest("[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden || isInUse(part)) continue;
    const began = performance.now();
    const html = await fetchPart(part);
    // However large the store is, a screen that is left open keeps a worker busy only a fifth of the time.
    pause = Math.max(LIVE_PAUSE, 4 * (performance.now() - began));
    if (html !== shown && !isInUse(part)) {
      fill(part, html);
      shown = html;
    }
  }
}

for (const part of document.querySelectorAll("section")) {
  if (part.dataset.source) load(part);
}

document.addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest("[data-retry]")) location.reload();
});
