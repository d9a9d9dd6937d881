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
const FEW_RANKS = 4;
const BUSY_SHARE = 0.05;
/** Pinned lanes that take more of the height than this scroll with the rest. */
const MOST_STUCK_SHARE = 0.6;

/**
 * @typedef {object} Band A process's header, or one of its lanes.
 * @property {number} group
 * @property {number} lane For a header, the lane that it shows while closed, or -1.
 * @property {boolean} header
 * @property {boolean} pinned
 * @property {number} top
 * @property {number} height
 * @property {number} full The number of rows of full height.
 * @property {number} thin The height of each of the other rows.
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
    const [failed] = layout.groups
      .filter((group) => group.failed)
      .sort((a, b) => a.opening.end - b.opening.end);
    const largest = sizes.reduce((best, size, at) => (size > sizes[best] ? at : best), 0);
    /** The process that is shown in full at first. */
    this.chief = failed ? layout.groups.indexOf(failed) : stepping >= 0 ? stepping : largest;
    this.open = layout.groups.map((_, at) => at === this.chief || sizes.length <= MOST_OPEN_GROUPS);
    this.folded = layout.lanes.map((lane) => lane.kind === "thread" && !lane.annotations);
    const ranks = layout.groups.flatMap(({ rank }, at) => (rank === null ? [] : [at]));
    for (const group of ranks.length <= FEW_RANKS ? ranks : []) this.unfold(group);
    if (layout.groups.length) this.unfold(this.chief);
    /** @type {Set<number>} */
    this.pinned = new Set();
    /** @type {Set<number>} */
    this.hidden = new Set();
    /** @type {Set<number>} */
    this.exposed = new Set();
    /** Whether only the collectives of each rank are shown. */
    this.sideBySide = false;
    /** The only process that is shown, or null if all are. @type {number | null} */
    this.alone = null;
    /** @type {Band[]} */
    this.bands = [];
    this.height = 0;
    /** The height of the pinned lanes that stay on screen. */
    this.stuck = 0;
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

  /** Makes a lane visible, whatever hid it. @param {number} lane */
  expose(lane) {
    const { group, kind } = this.layout.lanes[lane];
    this.open[group] = true;
    this.folded[lane] = false;
    this.hidden.delete(lane);
    this.exposed.add(lane);
    if (kind !== "collectives" && !this.pinned.has(lane)) this.sideBySide = false;
  }

  /** The lane of waits that is drawn over a lane of collectives, or -1. @param {number} lane */
  waitsOf(lane) {
    const [own, next] = [this.layout.lanes[lane], this.layout.lanes[lane + 1]];
    return own?.kind === "collectives" && next?.kind === "waits" ? lane + 1 : -1;
  }

  /** Lanes that begin after `span` or end before it take no room. @private @param {number} lane @param {Span} span */
  isShown(lane, span) {
    const { start, end, kind, from, group } = this.layout.lanes[lane];
    if (kind === "waits" || this.pinned.has(lane) || this.hidden.has(lane)) return false;
    if (this.sideBySide)
      return kind === "collectives" || (kind === "steps" && group === this.chief);
    if ((start > span.end && !from) || (end < span.start && kind !== "counter")) return false;
    return this.open[group] && (this.exposed.has(lane) || !this.isIdleStream(lane));
  }

  /**
   * Whether a stream only waits for events. The API calls show those waits as well.
   * @private
   * @param {number} lane
   */
  isIdleStream(lane) {
    const [{ kind, annotations, title }, next] = this.layout.lanes.slice(lane, lane + 2);
    return kind === "stream" && annotations && next?.title !== title;
  }

  /** @private @param {Omit<Band, "top">} band */
  add(band) {
    this.bands.push({ ...band, top: this.height });
    this.height += band.height;
  }

  /** @private @param {number} lane @param {boolean} pinned */
  addLane(lane, pinned) {
    const { kind, group } = this.layout.lanes[lane];
    const { rows, labelled } = kind === "counter" ? { rows: 1, labelled: 1 } : this.depths[lane];
    const full = this.folded[lane] ? 0 : labelled;
    const thin = Math.min(THIN, MOST_THIN / Math.max(1, rows - full));
    const least = kind === "counter" ? COUNTER : ROW;
    const inner = Math.max(least, Math.ceil(full * ROW + (rows - full) * thin));
    this.add({ group, lane, header: false, pinned, height: inner + 2 * PADDING - 1, full, thin });
  }

  /** @param {Span} span */
  arrange(span) {
    this.bands = [];
    this.height = 0;
    for (const lane of this.pinned) this.addLane(lane, true);
    this.ofGroup.forEach((own, group) => {
      if (this.alone !== null && group !== this.alone) return;
      const lane = this.open[group] || this.pinned.has(own[0]) ? -1 : (own[0] ?? -1);
      if (!this.sideBySide)
        this.add({ group, lane, header: true, pinned: false, height: HEADER, full: 1, thin: 0 });
      for (const one of own) if (this.isShown(one, span)) this.addLane(one, false);
    });
  }

  /** Keeps the pinned lanes at the top of the screen. @param {HTMLElement} scroller */
  stick({ scrollTop, clientHeight }) {
    const pinned = this.bands.slice(0, this.pinned.size).filter((band) => band.pinned);
    const height = sum(pinned.map((band) => band.height));
    this.stuck = height <= MOST_STUCK_SHARE * clientHeight ? height : 0;
    let top = this.stuck && Math.round(scrollTop);
    for (const band of pinned) {
      band.top = top;
      top += band.height;
    }
  }

  /**
   * The height at the top of the screen in which pinned lanes and the header cover a band.
   * @param {Band} band
   */
  coveredFor(band) {
    return band.pinned ? 0 : this.stuck + (this.sideBySide ? 0 : HEADER);
  }

  /**
   * The first band on screen that is not under a pinned lane.
   * @param {number} scrollTop
   * @returns {Band | undefined}
   */
  firstAt(scrollTop) {
    const y = scrollTop + this.stuck;
    return this.between(y, y).find((band) => !band.pinned);
  }

  /** @param {number} top @param {number} bottom */
  between(top, bottom) {
    return this.bands.filter((band) => band.top + band.height > top && band.top <= bottom);
  }

  /** The lane's band, or its process's header if the lane is not shown. @param {number} lane */
  bandOf(lane) {
    return (
      this.bands.find((band) => band.lane === lane) ?? this.headerOf(this.layout.lanes[lane].group)
    );
  }

  /** The process's header, or its first lane while there are no headers. @param {number} group */
  headerOf(group) {
    return this.bands.find((band) => band.group === group && !band.pinned) ?? this.bands[0];
  }
}
