// Draws arrows from launches to their GPU work: always for the selection, and for all work when
// little is on screen.

import { clamp } from "./dom.js";
import { marksIn } from "./marks.js";

/** @typedef {import("./timeline.js").Timeline} Timeline */

const MOST_ARROWS = 80;

/** @param {Timeline} timeline @param {import("./lanes.js").Band[]} bands @returns {[Slice, Slice][]} */
function visiblePairs(timeline, bands) {
  /** @param {string} kind */
  const linkedIn = (kind) =>
    bands
      .filter(({ lane, header }) => {
        const own = timeline.layout.lanes[lane];
        return !header && own.kind === kind && !own.annotations;
      })
      .flatMap(({ lane, group }) =>
        (timeline.pictures.get(lane)?.rows ?? []).flatMap((marks) =>
          marksIn(marks, timeline.shown)
            .filter((mark) => mark.link || (kind === "stream" && mark.count > 1))
            .map((mark) => ({ ...mark, lane, key: `${group} ${mark.link}` })),
        ),
      );
  const work = linkedIn("stream");
  if (!work.length || work.reduce((count, mark) => count + mark.count, 0) > MOST_ARROWS) return [];
  const launches = new Map(linkedIn("thread").map((launch) => [launch.key, launch]));
  return work.flatMap((one) => {
    const launch = launches.get(one.key);
    return launch ? [/** @type {[Slice, Slice]} */ ([launch, one])] : [];
  });
}

/** @param {CanvasRenderingContext2D} context @param {Timeline} timeline @param {Slice} launch @param {Slice} work */
function drawArrow(context, timeline, launch, work) {
  /** @param {Slice} slice */
  const pointOf = (slice) => {
    const [top, height] = timeline.boxOf(slice);
    return { x: clamp(timeline.xOf(slice.start), -1e4, 1e4) + 1, y: top + height / 2, height };
  };
  const [from, to] = [pointOf(launch), pointOf(work)];
  const sign = Math.sign(to.y - from.y);
  const [tip, bend] = [to.y - (sign * to.height) / 2, (from.y + to.y) / 2];
  context.stroke(
    new Path2D(`M${from.x} ${from.y}C${from.x} ${bend} ${to.x} ${bend} ${to.x} ${tip - 5 * sign}`),
  );
  context.fill(new Path2D(`M${to.x} ${tip}l-3.5 ${-7 * sign}h7z`));
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Timeline} timeline
 * @param {import("./lanes.js").Band[]} bands
 * @param {{muted: string, accent: string}} colors
 */
export function drawArrows(context, timeline, bands, colors) {
  context.save();
  context.strokeStyle = context.fillStyle = colors.muted;
  context.lineWidth = 1;
  context.globalAlpha = 0.5;
  for (const [launch, work] of visiblePairs(timeline, bands))
    drawArrow(context, timeline, launch, work);
  context.strokeStyle = context.fillStyle = colors.accent;
  context.lineWidth = 1.6;
  context.globalAlpha = 1;
  const { selected, linked, layout } = timeline;
  for (const other of linked) {
    if (!selected) break;
    if (layout.lanes[other.lane].kind === "stream") drawArrow(context, timeline, selected, other);
    else drawArrow(context, timeline, other, selected);
  }
  context.restore();
}
