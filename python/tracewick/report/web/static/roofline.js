// The roofline: each operator's FLOP/s against its FLOPs for each byte, under the device's limits.

import { card, cssShare, el, styled } from "./dom.js";
import { partColor } from "./theme.js";
import { explorable, swatch } from "./tooltip.js";

const PREFIXES = ["", "k", "M", "G", "T", "P", "E"];

/** A logarithmic axis of whole decades around `values`. @param {number[]} values */
function decades(values) {
  const least = Math.floor(Math.log10(Math.min(...values)));
  const most = Math.floor(Math.log10(Math.max(...values))) + 1;
  return {
    powers: Array.from({ length: most - least + 1 }, (_, at) => least + at),
    share: (/** @type {number} */ value) => (Math.log10(value) - least) / (most - least),
  };
}

/** @param {number} power */
function powerOfTen(power) {
  if (power < 0) return `${Number((10 ** power).toPrecision(1))}`;
  return `${10 ** (power % 3)}${PREFIXES[Math.floor(power / 3)] ?? ""}`;
}

/** @param {Roofline} roofline */
export function rooflineChart({ about, peak, bandwidth, points }) {
  const ridge = peak && bandwidth ? [peak / bandwidth] : [];
  const across = decades([...points.map((point) => point.intensity), ...ridge]);
  const up = decades([...points.map((point) => point.rate), ...(peak ? [peak] : [])]);
  const lines = up.powers.map((power) =>
    styled(el("div", "grid-line", el("span", {}, powerOfTen(power))), {
      bottom: cssShare(up.share(10 ** power)),
    }),
  );
  const ends = [across.powers[0], across.powers[across.powers.length - 1]].map((power) => 10 ** power);
  const corners = [ends[0], ...ridge, ends[1]].map((intensity) => {
    const limit = Math.min(peak ?? Infinity, bandwidth ? bandwidth * intensity : Infinity);
    return `${cssShare(across.share(intensity))} ${cssShare(1 - up.share(limit))}`;
  });
  const roof = peak && styled(el("div", "roof"), { "clip-path": `polygon(${corners.join()}, 100% 100%, 0 100%)` });
  const dots = points.map(({ kind, intensity, rate, weight }) =>
    styled(el("i"), {
      left: cssShare(across.share(intensity)),
      bottom: cssShare(up.share(rate)),
      width: `${8 + 14 * Math.sqrt(weight)}px`,
      background: partColor(kind),
    }),
  );
  const grid = explorable(
    el("div", { class: "dots", "aria-label": "Roofline" }, ...dots),
    1,
    (at) => [el("b", {}, points[at].label), el("p", "muted", points[at].detail)],
    () => {},
  );
  const labels = across.powers.map((power) =>
    styled(el("span", {}, powerOfTen(power)), { left: cssShare(across.share(10 ** power)) }),
  );
  const kinds = [...new Set(points.map((point) => point.kind))];
  return card(
    "Roofline",
    `FLOP/s against FLOPs a byte; a dot's size shows its time${peak ? ", and the shade what the device can reach" : ""}. ${about}`,
    el("div", "with-axes", el("div", "plot", roof || null, ...lines, grid), el("div", "column-axis", ...labels)),
    el("ul", "legend", ...kinds.map((kind) => el("li", {}, swatch(partColor(kind)), kind))),
  );
}
