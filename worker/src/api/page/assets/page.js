// What every screen does.

import "./chart.js";
import "./completion.js";
import "./parts.js";
import "./search.js";
import "./tree.js";

const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const theme = document.getElementById("theme");

/** @returns {boolean} */
function isDark() {
  const chosen = root.dataset.theme;
  return chosen === "dark" || (chosen !== "light" && prefersDark.matches);
}

/** @returns {void} */
function nameTheme() {
  theme?.replaceChildren(isDark() ? "Dark" : "Light");
}

nameTheme();
prefersDark.addEventListener("change", nameTheme);
theme?.addEventListener("click", () => {
  root.dataset.theme = isDark() ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
  nameTheme();
});

/** @returns {NodeListOf<HTMLDetailsElement>} */
function openMenus() {
  return document.querySelectorAll("details.menu[open]");
}

document.addEventListener("click", ({ target }) => {
  for (const menu of openMenus()) {
    menu.open = target instanceof Element && menu.contains(target) && !target.closest("a");
  }
});

document.addEventListener("submit", (event) => {
  const question = event.target instanceof HTMLElement && event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

/**
 * Moves the focus to the next or the previous message.
 * @param {number} step
 * @returns {void}
 */
function move(step) {
  const links = [...document.querySelectorAll(":is(tr, li):not([hidden]) a.open")];
  const row = document.activeElement?.closest("tr, li");
  const next = links[links.findIndex((link) => row?.contains(link)) + step];
  if (next instanceof HTMLElement) next.focus();
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    for (const menu of openMenus()) {
      menu.open = false;
      menu.querySelector("summary")?.focus();
    }
  }
  const isTyping = event.target instanceof HTMLInputElement && event.target.type !== "checkbox";
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const box = document.querySelector("#query input");
  if (event.key === "/" && box instanceof HTMLInputElement) {
    event.preventDefault();
    box.focus();
    box.select();
  } else if (event.key === "j" || event.key === "k") {
    const link = document.querySelector(`a[data-key="${event.key}"]`);
    if (link instanceof HTMLElement) link.click();
    else move(event.key === "j" ? 1 : -1);
  }
});

document.querySelector("li[aria-current], li > [aria-current]")?.scrollIntoView({ block: "nearest" });
