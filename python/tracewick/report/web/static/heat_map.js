// How long each rank waited for the others in each step. The late rank is the one that stays pale.

import { card, clamp, cssShare, el, styled } from "./dom.js";
import { duration, roundStep } from "./format.js";
import { columnAxis } from "./step_chart.js";
import { explorable } from "./tooltip.js";

// A few long waits, as in the first step, would leave all other cells pale. So the colour scale
// ends at SCALE_HEADROOM times the SCALE_QUANTILE of the waits.
const SCALE_QUANTILE = 0.9;
const SCALE_HEADROOM = 1.5;

/** @param {Waits} waits @param {Actions} actions */
export function heatMap({ ranks, steps, spans, cells, note }, actions) {
  const flat = cells.flat();
  const times = flat.flatMap((cell) => (cell ? [cell[0]] : [])).sort((a, b) => a - b);
  const longest = times[times.length - 1];
  const quantile = times[Math.floor(SCALE_QUANTILE * times.length)];
  const top = Math.min(longest, SCALE_HEADROOM * quantile) || longest || 1;
  const rowHeight = clamp(Math.floor(384 / ranks.length), 3, 26);
  const squares = flat.map((cell) =>
    cell ? styled(el("i"), { "--heat": cssShare(Math.min(1, cell[0] / top)) }) : el("i", "none"),
  );
  const grid = styled(
    el("div", { class: "heat", "aria-label": "Waiting by rank and step" }, ...squares),
    {
      "grid-template-columns": `repeat(${steps.length}, 1fr)`,
      "grid-auto-rows": `${rowHeight}px`,
      "--gap": rowHeight > 8 && steps.length <= 100 ? "1px" : "0px",
    },
  );
  explorable(
    grid,
    steps.length,
    (at) => {
      const [cell, among] = [flat[at], ranks[Math.floor(at / steps.length)]];
      const rank = String(cell?.[1] ?? among);
      return [
        el("b", {}, cell ? `Waited ${duration(cell[0])}` : "No collective"),
        el("p", "muted", `rank ${rank}, step ${steps[at % steps.length]}`),
        rank !== among && el("p", "muted", `the least of ranks ${among}`),
      ];
    },
    (at) => {
      const [cell, span] = [flat[at], spans[at % steps.length]];
      if (cell && span) actions.visit({ process: -1, rank: cell[1], start: span[0], end: span[1] });
    },
  );
  const every = roundStep(18 / rowHeight);
  const labels = ranks.map(
    (rank, at) =>
      at % every === 0 &&
      styled(el("span", "row-label", `rank ${rank.split("–")[0]}`), {
        top: cssShare((at + 0.5) / ranks.length),
      }),
  );
  const scale = `${duration(top)}${top < longest ? " or more" : ""}`;
  return card(
    "Waiting for other ranks",
    `By rank and step. A rank that does not wait while others do is the late one. ${note}`,
    el("div", "with-axes", el("div", "plot auto", ...labels, grid), columnAxis(steps)),
    el("div", "legend", el("span", {}, "0", el("i", "heat-scale"), scale)),
  );
}
