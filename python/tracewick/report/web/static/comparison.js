// The first tab of a comparison: the verdict, then the changes by size.

import { card, cssShare, el, styled } from "./dom.js";
import { counted, duration, number, percent } from "./format.js";
import { caveatsCard } from "./overview.js";
import { explorable } from "./tooltip.js";

/** Growth to this many times the earlier time is shown as a factor, not as a percentage. */
const LEAST_FACTOR = 3;

/** @param {number} change */
function tone(change) {
  return change > 0 ? "slower" : "faster";
}

/** @param {Comparison} comparison */
function verdictCard({ summary, runs, verdict, sentences }) {
  const times = [summary.before_ns, summary.after_ns];
  const style = summary.changed ? tone(times[1] - times[0]) : "same";
  const rows = ["Before", "After"].map((label, at) =>
    el(
      "div",
      "bar-row",
      el("div", "label", el("span", {}, label), el("small", "muted", runs[at])),
      el(
        "div",
        {},
        styled(el("div", `stack ${at ? style : ""}`), {
          width: cssShare(times[at] / Math.max(...times)),
        }),
      ),
      el("div", "figure", duration(times[at])),
    ),
  );
  return el(
    "section",
    "card verdict",
    el("h2", style, verdict),
    el("div", "bar-rows", ...rows),
    ...sentences.map((sentence) => el("p", "muted", sentence)),
  );
}

/** @param {Comparison["charts"][0]} chart */
function changesCard({ title, changes, note }) {
  const deltas = changes.map(({ before, after }) => after - before);
  const least = Math.min(0, ...deltas);
  const range = Math.max(1, ...deltas) - least;
  const rows = changes.map(({ label, detail, before, after }, at) => {
    const [delta, sign] = [deltas[at], deltas[at] > 0 ? "+" : "−"];
    const bar = styled(el("div", `stack ${tone(delta)}`), {
      "margin-left": cssShare((Math.min(0, delta) - least) / range),
      width: cssShare(Math.abs(delta) / range),
    });
    const factor = `${number(Number((after / before).toPrecision(2)))} times`;
    const growth =
      after >= LEAST_FACTOR * before ? factor : sign + percent(Math.abs(delta), before);
    const share = !before ? "new" : !after ? "gone" : growth;
    return el(
      "div",
      "bar-row",
      el("div", "label", el("span", {}, label), el("small", "muted", detail)),
      styled(el("div", "diverging", bar), { "--zero": cssShare(-least / range) }),
      el(
        "div",
        "figure label",
        el("span", {}, sign + duration(Math.abs(delta))),
        el("small", "muted", share),
      ),
    );
  });
  const grid = explorable(
    el("div", { class: "bar-rows", "aria-label": title }, ...rows),
    1,
    (at) => {
      const { label, before, after, noise, calls } = changes[at];
      return [
        el("b", {}, label),
        el("p", {}, `${duration(before)} → ${duration(after)}`),
        el(
          "p",
          "muted",
          `calls ${calls.map(number).join(" → ")} · noise ${noise === null ? "unknown" : duration(noise)}`,
        ),
      ];
    },
    () => {},
  );
  return card(title, note, grid);
}

/** @param {Comparison} comparison */
export function comparisonPage(comparison) {
  const { charts, compared, tables, notes } = comparison;
  const unchanged = `No change among ${counted(compared, "name")} compared.`;
  return el(
    "div",
    "page",
    verdictCard(comparison),
    ...charts.map(changesCard),
    !charts.length && card("Changes", "", el("p", "all-clear", unchanged)),
    caveatsCard(tables, notes),
  );
}
