// Shows times in the local zone, or in UTC.

/** @type {Record<string, [number, number]>} What each format keeps of `2026-03-14 09:26:53.500`. */
const FORMATS = { whole: [0, 23], seconds: [0, 19], day: [0, 10], hour: [5, 16], minute: [11, 16], clock: [11, 19], fraction: [11, 23] };
const MINUTE = 60_000;
const button = document.getElementById("zone");

/** @returns {boolean} */
function isUtc() {
  return localStorage.getItem("zone") === "UTC";
}

/**
 * @param {number} millis since 1970
 * @param {string} format
 * @returns {string}
 */
export function show(millis, format) {
  const offset = isUtc() ? 0 : new Date(millis).getTimezoneOffset() * MINUTE;
  return new Date(millis - offset).toISOString().replace("T", " ").slice(...(FORMATS[format] ?? [0, 23]));
}

/**
 * @param {string} text the value of an input for a date and a time
 * @returns {string} the same instant in ISO 8601, or nothing
 */
export function instant(text) {
  return text && new Date(isUtc() ? `${text}Z` : text).toISOString();
}

/**
 * @param {ParentNode} parent
 * @returns {void}
 */
export function showTimes(parent) {
  for (const element of parent.querySelectorAll("[data-time]")) {
    element.textContent = show(Number(element.getAttribute("data-time")), element.getAttribute("data-format") ?? "whole");
  }
  for (const input of parent.querySelectorAll("input")) {
    if (input.dataset.millis) input.value = show(Number(input.dataset.millis), "seconds").replace(" ", "T");
  }
}

/** @returns {void} */
function showAll() {
  const zone = new Intl.DateTimeFormat("en", { timeZoneName: "shortOffset" }).formatToParts().at(-1)?.value;
  button?.replaceChildren(isUtc() ? "UTC" : `Local time (${zone})`);
  showTimes(document);
}

showAll();
button?.addEventListener("click", () => {
  localStorage.setItem("zone", isUtc() ? "local" : "UTC");
  showAll();
});
