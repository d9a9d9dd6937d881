// The timeline from top to bottom: which processes and lanes are open, and how tall each is.
//
// A lane is as deep as its stack is in the stretch on screen. The innermost rows, in which no slice
// is wide enough for a label, are drawn thin.

import { sum } from "./format.js";

export const HEADER = 28;
export const ROW = 18;
const THIN = 3;
const MOST_THIN = 42;
const PADDING = 4;
const COUNTER = 40;
const MOST_OPEN_GROUPS = 16;
const FEW_ROWS = 3;
const BUSY_SHARE = 0.05;

/**
 * @typedef {object} Band A process's header, or one of its lanes.
 * @property {number} group
 * @property {number} lane For a header, the lane that it shows while closed, or -1.
 * @property {boolean} header
 * @property {number} top
 * @property {number} height
 * @property {number} full The number of rows of full height.
 * @property {number} thin The height of the others.
 */

/** @param {Band} band @param {number} row @returns {[number, number]} Its top and height. */
export function rowBox({ top, full, thin, header }, row) {
  if (header) return [top + (HEADER - ROW) / 2 + 1, ROW];
  const inner = top + PADDING;
  return row < full ? [inner + row * ROW, ROW] : [inner + full * ROW + (row - full) * thin, thin];
}

/** @param {Band} band @param {number} y */
export function rowAt(band, y) {
  const inner = y - rowBox(band, 0)[0];
  if (inner < band.full * ROW || band.header) return Math.floor(inner / ROW);
  return band.full + Math.floor((inner - band.full * ROW) / band.thin);
}

export class Lanes {
  /** @param {Layout} layout */
  constructor(layout) {
    this.layout = layout;
    /** @type {number[][]} */
    this.ofGroup = layout.groups.map(() => []);
    layout.lanes.forEach((lane, at) => this.ofGroup[lane.group].push(at));
    this.depths = layout.lanes.map(() => ({ rows: 1, labelled: 1 }));
    const stepping = this.ofGroup.findIndex((own) => layout.lanes[own[0]]?.kind === "steps");
    const sizes = this.ofGroup.map((own) => sum(own.map((lane) => layout.lanes[lane].slices)));
    /** The process that is shown in full at first. */
    this.chief =
      stepping >= 0
        ? stepping
        : sizes.reduce((best, size, at) => (size > sizes[best] ? at : best), 0);
    this.open = layout.groups.map((_, at) => at === this.chief || sizes.length <= MOST_OPEN_GROUPS);
    this.folded = layout.lanes.map((lane) => lane.kind === "thread" && !lane.annotations);
    if (layout.groups.length) this.unfold(this.chief);
    /** @type {Band[]} */
    this.bands = [];
    this.height = 0;
    this.arrange({ start: 0, end: layout.length });
  }

  /** Opens a process, with its first thread and those that do a good part of its work. @param {number} group */
  unfold(group) {
    const { lanes } = this.layout;
    const threads = this.ofGroup[group].filter(
      (at) => lanes[at].kind === "thread" && !lanes[at].annotations,
    );
    const least = BUSY_SHARE * sum(threads.map((at) => lanes[at].slices));
    for (const at of threads)
      if (at === threads[0] || lanes[at].slices >= least) this.folded[at] = false;
    this.open[group] = true;
  }

  /** @param {number} lane @param {Mark[][]} rows @param {(mark: Mark, row: number) => boolean} needsLabel */
  measure(lane, rows, needsLabel) {
    let labelled = rows.length;
    while (labelled > 1 && !rows[labelled - 1].some((mark) => needsLabel(mark, labelled - 1)))
      --labelled;
    if (rows.length <= FEW_ROWS) labelled = rows.length;
    this.depths[lane] = { rows: rows.length, labelled };
  }

  /** Lanes that begin after `span` or end before it take no room. @param {Span} span */
  arrange(span) {
    this.bands = [];
    this.height = 0;
    /** @param {Omit<Band, "top">} band */
    const add = (band) => {
      this.bands.push({ ...band, top: this.height });
      this.height += band.height;
    };
    this.ofGroup.forEach((own, group) => {
      const shown = this.open[group] ? -1 : (own[0] ?? -1);
      add({ group, lane: shown, header: true, height: HEADER, full: 1, thin: 0 });
      for (const lane of this.open[group] ? own : []) {
        const { start, end, kind, from } = this.layout.lanes[lane];
        if ((start > span.end && !from) || (end < span.start && kind !== "counter")) continue;
        const { rows, labelled } =
          kind === "counter" ? { rows: 1, labelled: 1 } : this.depths[lane];
        const full = this.folded[lane] ? 0 : labelled;
        const thin = Math.min(THIN, MOST_THIN / Math.max(1, rows - full));
        const least = kind === "counter" ? COUNTER : ROW;
        const inner = Math.max(least, Math.ceil(full * ROW + (rows - full) * thin));
        add({ group, lane, header: false, height: inner + 2 * PADDING - 1, full, thin });
      }
    });
  }

  /** @param {number} top @param {number} bottom */
  between(top, bottom) {
    return this.bands.filter((band) => band.top + band.height > top && band.top <= bottom);
  }

  /** Or its process's header, if it is not shown. @param {number} lane */
  bandOf(lane) {
    return (
      this.bands.find((band) => band.lane === lane) ?? this.headerOf(this.layout.lanes[lane].group)
    );
  }

  /** @param {number} group */
  headerOf(group) {
    return /** @type {Band} */ (this.bands.find((band) => band.group === group));
  }
}
