// The forms of the Search screen. Each leads to a new address, so Back undoes it.

import { instant } from "./times.js";

/**
 * Goes to the first page of the same search with these changes. An empty value takes its parameter away.
 * @param {Record<string, string>} changes
 * @returns {void}
 */
export function go(changes) {
  const address = new URL(location.href);
  for (const [name, value] of Object.entries({ after: "", ...changes })) {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  location.assign(address);
}

/** @type {Record<string, (values: (name: string) => string[]) => Record<string, string>>} */
const FORMS = {
  query: (values) => ({ q: values("q").join("") }),
  bounds: (values) => ({ from: instant(values("from").join("")), to: instant(values("to").join("")) }),
  columns: (values) => ({ columns: values("column").join(",") }),
};

document.addEventListener("submit", (event) => {
  if (!(event.target instanceof HTMLFormElement)) return;
  const data = new FormData(event.target);
  // A control called `id` hides the form's own.
  const changes = FORMS[event.target.getAttribute("id") ?? ""];
  if (!changes) return;
  event.preventDefault();
  go(changes((name) => data.getAll(name).map((value) => String(value).trim()).filter(Boolean)));
});

document.addEventListener("change", () => {
  document.getElementById("compare")?.toggleAttribute("disabled", document.querySelectorAll(".rows :checked").length !== 2);
});

const box = document.querySelector("#query input");
if (box instanceof HTMLInputElement && box.dataset.mistake) {
  // The position counts characters, and the box counts UTF-16 units.
  const at = [...box.value].slice(0, Number(box.dataset.mistake) - 1).join("").length;
  box.focus();
  box.setSelectionRange(at, at);
}
