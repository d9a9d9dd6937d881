// What is drawn over the marks: the waiting within collectives, and the critical path.

import { duration } from "./format.js";
import { marksIn } from "./marks.js";
import { nameOf } from "./names.js";

/**
 * @typedef {import("./painter.js").Painter} Painter
 * @typedef {import("./lanes.js").Band} Band
 */

const HATCH_PIXELS = 6;
const LEAST_LABEL = 200;
const OFF_PATH_VEIL = 0.68;

/** @param {Mark} wait */
function describeWait({ name, start, end }) {
  return `${nameOf(name).text}: ${duration(end - start)}`;
}

/**
 * Says how long a collective waited, and for whom.
 * @param {import("./timeline.js").Timeline} timeline
 * @param {Slice} slice
 */
export function waitWithin({ pictures, lanes }, slice) {
  const rows = pictures.get(lanes.waitsOf(slice.lane))?.rows ?? [];
  const within = rows.flatMap((marks) => marksIn(marks, slice));
  const wait = within.find(
    ({ start, end, count }) => count === 1 && start >= slice.start && end <= slice.end,
  );
  return wait && describeWait(wait);
}

/** @param {Painter} painter @param {Band} band */
export function shadeWaits(painter, { lane, top, height }) {
  const { context, colors, timeline } = painter;
  const rows = timeline.pictures.get(timeline.lanes.waitsOf(lane))?.rows ?? [];
  const waits = rows.flatMap((marks) => marksIn(marks, timeline.shown));
  if (!waits.length) return;
  const shaded = new Path2D();
  for (const { start, end, busy } of waits) {
    const width = ((painter.x(end) - painter.x(start)) * busy) / 100;
    shaded.rect(painter.x(start), top + 4, width, height - 8);
  }
  const hatch = new Path2D();
  for (let x = painter.left - height; x < painter.right; x += HATCH_PIXELS) {
    hatch.moveTo(x, top + height);
    hatch.lineTo(x + height, top);
  }
  context.save();
  context.clip(shaded);
  context.globalAlpha = 0.3;
  context.strokeStyle = colors.text;
  context.lineWidth = 1.5;
  context.stroke(hatch);
  context.restore();
  for (const wait of waits) {
    const { start, end, count } = wait;
    const right = Math.min(painter.x(end), painter.right) - 6;
    if (count > 1 || right - Math.max(painter.x(start), painter.left) < 1.6 * LEAST_LABEL) continue;
    const text = describeWait(wait);
    const width = context.measureText(text).width + 10;
    painter.box(colors.surface, right - width, top + 6, width, 13);
    painter.label(colors.text, text, right - width + 5, top + 13, LEAST_LABEL);
  }
}

/** @param {Painter} painter */
export function veilAroundSpotlight(painter) {
  const { context, colors, timeline, top, height } = painter;
  if (!timeline.spotlit) return;
  const [from, to] = [timeline.spotlit.start, timeline.spotlit.end].map(painter.x);
  context.globalAlpha = 0.9;
  painter.box(colors.sunken, 0, top, from, height);
  painter.box(colors.sunken, to, top, painter.right, height);
  context.globalAlpha = 1;
}

/**
 * Dims all that is off the critical path, and draws a line along the path.
 * @param {Painter} painter
 * @param {Band[]} bands
 */
export function drawPath(painter, bands) {
  const { context, colors, timeline } = painter;
  const { path, layout } = timeline;
  if (!path) return;
  /** @type {Map<number, number>} */
  const heights = new Map();
  context.save();
  for (const { lane, group, top, height, header } of bands) {
    const pieces = path.get(group);
    const own = layout.lanes[lane];
    if (header || !pieces?.length || !["thread", "stream"].includes(own.kind)) continue;
    if (own.annotations && own.kind === "thread") continue;
    // The loop's thread waits for autograd's thread, so its pieces of the path cover that lane too.
    const works = (/** @type {PathPiece} */ piece) =>
      piece.lane === lane ||
      (own.title.includes("autograd") && layout.lanes[piece.lane].kind === "thread");
    const veil = new Path2D();
    veil.rect(painter.left, top, painter.right, height - 1);
    for (const { start, end } of pieces.filter(works))
      veil.rect(painter.x(start), top, painter.x(end) - painter.x(start), height - 1);
    context.globalAlpha = OFF_PATH_VEIL;
    context.fillStyle = colors.surface;
    context.fill(veil, "evenodd");
    heights.set(lane, top + 2);
  }
  context.globalAlpha = 1;
  context.strokeStyle = colors.accent;
  for (const pieces of path.values()) {
    const [along, across] = [new Path2D(), new Path2D()];
    pieces.forEach(({ lane, start, end }, at) => {
      const [y, before] = [heights.get(lane), pieces[at - 1]];
      if (y === undefined) return;
      along.moveTo(painter.x(start), y);
      along.lineTo(Math.max(painter.x(end), painter.x(start) + 1), y);
      const fromY = before && before.end <= start && heights.get(before.lane);
      if (!fromY) return;
      across.moveTo(painter.x(before.end), fromY);
      across.lineTo(painter.x(start), y);
    });
    context.lineWidth = 3;
    context.stroke(along);
    context.lineWidth = 1;
    context.stroke(across);
  }
  context.restore();
}
