// Reads values off the chart, and zooms to the steps that are dragged over.

import { go } from "./search.js";
import { show } from "./times.js";

const chart = document.getElementById("chart");
/** @type {number | undefined} The step at which the drag began. */
let anchor;

/**
 * @param {PointerEvent} event
 * @returns {{plot: HTMLElement, step: number, readouts: string[][], startOf: (step: number) => number} | undefined}
 */
function pointedAt(event) {
  const plot = event.target instanceof Element && event.target.closest(".plot");
  if (!(plot instanceof HTMLElement)) return undefined;
  /** @type {string[][]} */
  const readouts = JSON.parse(plot.dataset.readouts ?? "[]");
  const { left, width } = plot.getBoundingClientRect();
  const step = Math.max(0, Math.min(readouts.length - 1, Math.floor(((event.clientX - left) / width) * readouts.length)));
  return { plot, step, readouts, startOf: (step) => Number(plot.dataset.first) + step * Number(plot.dataset.width) };
}

chart?.addEventListener("pointerdown", (event) => {
  const pointed = event.button === 0 ? pointedAt(event) : undefined;
  anchor = pointed?.step;
  pointed?.plot.setPointerCapture(event.pointerId);
});

chart?.addEventListener("pointermove", (event) => {
  const pointed = pointedAt(event);
  const selection = chart.querySelector(".selection");
  for (const [series, value] of chart.querySelectorAll("[data-series] b").entries()) {
    value.textContent = pointed?.readouts[pointed.step]?.[series] ?? "";
  }
  const readout = chart.querySelector(".readout");
  if (!(readout instanceof HTMLElement)) return;
  readout.dataset.hint ??= readout.textContent ?? "";
  readout.textContent = pointed ? show(pointed.startOf(pointed.step), "seconds") : readout.dataset.hint;
  const [first, last] = pointed ? [pointed.step, anchor ?? pointed.step].sort((one, other) => one - other) : [0, -1];
  const percent = 100 / (pointed?.readouts.length ?? 1);
  selection?.setAttribute("x", `${(first ?? 0) * percent}%`);
  selection?.setAttribute("width", `${((last ?? 0) - (first ?? 0) + 1) * percent}%`);
});

chart?.addEventListener("pointerup", (event) => {
  const pointed = pointedAt(event);
  if (pointed && anchor !== undefined) {
    const from = new Date(pointed.startOf(Math.min(anchor, pointed.step))).toISOString();
    // Both ends count, so it ends a tick before the next step.
    const to = new Date(pointed.startOf(Math.max(anchor, pointed.step) + 1) - 1).toISOString().replace("Z", "9999Z");
    go({ from, to, live: "" });
  }
  anchor = undefined;
});
