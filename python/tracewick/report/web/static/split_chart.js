// Stacked bars: how a time splits into parts.

import { card, cssShare, el, styled } from "./dom.js";
import { duration, percent, sum } from "./format.js";
import { partColor } from "./theme.js";
import { explorable, partsTable, swatch } from "./tooltip.js";

/** The parts that occur, each with its share. @param {Parts} parts @param {number[][]} bars */
export function legend(parts, bars, withShares = true) {
  const totals = parts.map((_, at) => sum(bars.map((values) => values[at])));
  const entries = parts.map(
    ([key, label], at) =>
      totals[at] > 0 &&
      el(
        "li",
        {},
        swatch(partColor(key)),
        label,
        withShares && el("b", {}, percent(totals[at], sum(totals))),
      ),
  );
  return el("ul", "legend", ...entries);
}

/** @param {Parts} parts @param {number[]} values */
export function stack(parts, values) {
  const pieces = parts.map(
    ([key], at) =>
      values[at] > 0 && styled(el("i"), { flex: `${values[at]} 1 0`, background: partColor(key) }),
  );
  return el("div", "stack", ...pieces);
}

/** @param {Split} split @param {Actions} actions */
export function splitChart({ title, about, parts, bars, note }, actions) {
  const longest = Math.max(1, ...bars.map((bar) => sum(bar.values)));
  const rows = bars.map(({ label, detail, values }) =>
    el(
      "div",
      "bar-row",
      el("div", "label", el("span", {}, label), detail && el("small", "muted", detail)),
      el("div", {}, styled(stack(parts, values), { width: cssShare(sum(values) / longest) })),
      el("div", "figure", duration(sum(values))),
    ),
  );
  const grid = explorable(
    el("div", { class: "bar-rows", "aria-label": title }, ...rows),
    1,
    (at) => [
      el("b", {}, bars[at].label),
      el("p", "muted", bars[at].detail),
      bars[at].remark && el("p", "code", bars[at].remark),
      partsTable(parts, bars[at].values),
    ],
    (at) => {
      const { place } = bars[at];
      if (place) actions.visit(place);
    },
  );
  const key = legend(
    parts,
    bars.map((bar) => bar.values.map((value) => value * (bar.count ?? 1))),
  );
  return card(title, note ? `${about}. ${note}` : about, grid, key);
}
