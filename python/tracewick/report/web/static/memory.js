// The memory of tensors: over time by category, and what held it at the peak.

import { button, card, cssShare, el, fill, styled } from "./dom.js";
import { bytes, duration, percent, roundStep, sum } from "./format.js";
import { legend, stack } from "./split_chart.js";
import { columnAxis } from "./step_chart.js";
import { partColor } from "./theme.js";
import { explorable, partsTable } from "./tooltip.js";

const ROW = 20;

/** @param {Memory} memory @param {Actions} actions */
export function memoryChart({ parts, levels }, actions) {
  const highest = Math.max(1, ...levels.map((level) => sum(level.values)));
  const unit = 1024 ** Math.floor(Math.log2(highest) / 10);
  const tick = unit * roundStep(highest / 5 / unit);
  const top = Math.ceil(highest / tick) * tick;
  const lines = Array.from({ length: top / tick + 1 }, (_, at) =>
    styled(el("div", "grid-line", el("span", {}, bytes(at * tick))), {
      bottom: cssShare((at * tick) / top),
    }),
  );
  const columns = levels.map(({ values }) =>
    el("div", {}, styled(stack(parts, values), { height: cssShare(sum(values) / top) })),
  );
  const grid = explorable(
    el("div", { class: "columns", "aria-label": "Memory over time" }, ...columns),
    levels.length,
    (at) => [
      el("b", {}, `${bytes(sum(levels[at].values))} at ${duration(levels[at].time)}`),
      partsTable(parts, levels[at].values, bytes),
    ],
    (at) => actions.visit(levels[at].place),
  );
  const axis = columnAxis(levels.map((level) => duration(level.time)));
  return card(
    "Memory over time",
    "Each bar is the fullest moment among an equal number of allocations",
    el("div", "with-axes", el("div", "plot", ...lines, grid), axis),
    legend(
      parts,
      levels.map((level) => level.values),
      false,
    ),
  );
}

/** A click on a frame zooms in on it. @param {Memory} memory */
export function peakGraph({ about, peak }) {
  const graph = el("div", "frames holders");
  /** @param {HeldFrame[]} path From the root to the frame that fills the width. */
  const draw = (path) => {
    const zoomed = path[path.length - 1];
    const waiting = path.map((_, at) => ({ path: path.slice(0, at + 1), left: 0, width: 1 }));
    const frames = [];
    for (const { path: own, left, width } of waiting) {
      const { label, bytes: size, part, inner } = own[own.length - 1];
      const title = `${label}: ${bytes(size)} (${percent(size, peak.bytes)})`;
      const frame = button({ title, "aria-label": title }, () => draw(own), title);
      frames.push(
        styled(frame, {
          left: cssShare(left),
          width: cssShare(width),
          top: `${(own.length - 1) * ROW}px`,
          background: partColor(`${part}_bytes`),
        }),
      );
      let next = left;
      for (const child of own.length < path.length ? [] : inner) {
        waiting.push({ path: [...own, child], left: next, width: child.bytes / zoomed.bytes });
        next += child.bytes / zoomed.bytes;
      }
    }
    const hadFocus = graph.contains(document.activeElement);
    fill(graph, ...frames);
    graph.style.height = `${waiting[waiting.length - 1].path.length * ROW}px`;
    if (hadFocus) frames[path.length - 1].focus();
  };
  draw([peak]);
  return card("What held the memory at its peak", about, graph);
}
