// The time of each step, and how that time was spent.

import { card, cssShare, el, styled } from "./dom.js";
import { clockTime, counted, duration, moment, number, roundStep } from "./format.js";
import { legend, stack } from "./split_chart.js";
import { explorable, partsTable } from "./tooltip.js";

/** The scale must reach this many times the tallest steady bar, if any step is that slow. */
const SCALE_HEADROOM = 1.3;

/** Labels for some of the columns of a chart. @param {string[]} labels */
export function columnAxis(labels) {
  const every = roundStep(labels.length / 10);
  const ticks = labels.map(
    (label, at) =>
      at % every === 0 &&
      styled(el("span", {}, label), { left: cssShare((at + 0.5) / labels.length) }),
  );
  return el("div", { class: "column-axis", "aria-hidden": "true" }, ...ticks);
}

/**
 * An axis with ticks at round step numbers. Each also shows the time elapsed by that step.
 * @param {StepBar[]} bars
 */
function stepAxis(bars) {
  const [first, last] = [bars[0].step, Math.max(...bars.map((bar) => bar.last))];
  const every = roundStep((last - first + 1) / 10);
  const ticks = [];
  for (let step = Math.ceil(first / every) * every; step <= last; step += every) {
    const bar = bars.filter((one) => one.step <= step).pop() ?? bars[0];
    const time = bar.start + (step - bar.step) * bar.time;
    const label = el("span", {}, number(step), el("small", {}, clockTime(time)));
    ticks.push(styled(label, { left: cssShare((step - first + 0.5) / (last - first + 1)) }));
  }
  return el("div", "column-axis with-times", ...ticks);
}

/** @param {Steps} steps @param {Actions} actions */
export function stepChart({ parts, bars, note }, actions) {
  // A step that compiles would flatten all the others, so warm-up may leave the scale.
  const slowest = Math.max(1, ...bars.map((bar) => bar.slowest?.time ?? bar.time));
  const steady = Math.max(0, ...bars.map((bar) => (bar.warmUp ? 0 : bar.time))) || slowest;
  const needed = Math.min(slowest, SCALE_HEADROOM * steady);
  const tick = roundStep(needed / 5);
  const top = Math.ceil(needed / tick) * tick;
  const lines = Array.from({ length: top / tick + 1 }, (_, at) =>
    styled(
      el("div", "grid-line", el("span", {}, moment(at * tick, 10 ** Math.floor(Math.log10(tick))))),
      {
        bottom: cssShare((at * tick) / top),
      },
    ),
  );
  // Each bar is as wide as the number of steps up to the next bar.
  const widths = bars.map(({ step, last }, at) =>
    Math.max(0, (bars[at + 1]?.step ?? last + 1) - step),
  );
  const lacksEvents = bars.some(({ step, last, kept }) => kept <= last - step);
  const columns = bars.map(({ time, slowest: peak, values, warmUp, kept }, at) => {
    const bar = styled(stack(parts, values), { height: cssShare(Math.min(1, time / top)) });
    bar.classList.toggle("warm-up", warmUp);
    bar.classList.toggle("beyond", time > top);
    const mark =
      peak !== null &&
      styled(el("span", "peak"), { bottom: cssShare(Math.min(1, peak.time / top)) });
    const column = el("div", lacksEvents && kept ? "kept" : "", bar, mark);
    return styled(column, { "flex-grow": `${widths[at]}` });
  });
  const grid = explorable(
    el("div", { class: "columns", "aria-label": "Step times" }, ...columns),
    bars.length,
    (at) => {
      const { step, last, time, slowest: peak, warmUp, values, kept } = bars[at];
      const remarks = [
        warmUp && "warm-up",
        peak && `slowest: step ${peak.step}, ${duration(peak.time)}`,
        peak?.owner,
        lacksEvents && `events kept for ${counted(kept, "step")}`,
      ];
      const steps = step === last ? `Step ${step}` : `Steps ${step}\u2013${last}`;
      return [
        el("b", {}, `${steps}: ${duration(time)}`),
        el("p", "muted", remarks.filter(Boolean).join(" · ")),
        values.some(Boolean) ? partsTable(parts, values) : "Its events were not kept.",
      ];
    },
    (at) => actions.visit(bars[at].place),
  );
  const beyond = slowest > top ? `Steps of up to ${duration(slowest)} leave the scale.` : "";
  const warmUp = bars.some((bar) => bar.warmUp) ? "Warm-up is hatched." : "";
  const plot = el("div", "plot", ...lines, grid);
  return card(
    "Step times",
    [note, warmUp, beyond, lacksEvents && "Green below a bar: the timeline has its events."]
      .filter(Boolean)
      .join(" "),
    el("div", "with-axes", plot, stepAxis(bars)),
    legend(
      parts,
      bars.map((bar) => bar.values),
      false,
    ),
  );
}
