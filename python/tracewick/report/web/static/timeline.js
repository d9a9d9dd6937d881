// The timeline's state: the stretch on screen, the marks that were fetched for it, the selection.

import { clamp, el } from "./dom.js";
import { HEADER, Lanes, ROW, rowAt, rowBox } from "./lanes.js";
import { marksIn, nearestMark, sampleAt, withoutWrappers } from "./marks.js";
import { nameOf } from "./names.js";
import { paint } from "./painter.js";
import { onThemeChange } from "./theme.js";

const SHORTEST_SPAN = 20;
const GLIDE_MS = 160;
const FINEST_PIXELS = 1.5;
const LABEL_PIXELS = 28;
/**
 * How far beyond the screen marks are fetched: sideways as a share of the width, and up and down in
 * pixels.
 */
const [MARGIN, OVERSCAN] = [0.2, 150];

export class Timeline {
  /** @param {Source} source */
  constructor(source, label = "Timeline") {
    this.source = source;
    this.layout = source.layout;
    this.length = Math.max(SHORTEST_SPAN, this.layout.length);
    this.lanes = new Lanes(this.layout);
    /** The span that the view is moving to. `shown` follows it in an animation. @type {Span} */
    this.span = { start: 0, end: this.length };
    this.shown = this.span;
    this.glide = { from: this.span, began: -Infinity };
    /** @type {Map<number, Span & {rows: Mark[][], resolution: number, query: string}>} */
    this.pictures = new Map();
    /** @type {Slice | null} */
    this.selected = null;
    /** @type {Slice[]} */
    this.linked = [];
    /** @type {Span | null} */
    this.range = null;
    this.query = "";
    this.showsWrappers = false;
    /** The names that stand out, if some do. @type {Set<number> | null} */
    this.highlighted = null;
    /** The critical path of the processes on screen, while it is shown. @type {Map<number, PathPiece[]> | null} */
    this.path = null;
    /** Everything outside this span is dimmed. @type {Span | null} */
    this.spotlit = null;
    this.sought = 0;
    /** The height on screen at which lanes stay put while others grow or shrink. */
    this.anchorY = HEADER;
    /**
     * Scrolls to the requested place. It runs again whenever heights change, until they have
     * settled.
     * @type {(() => void) | null}
     */
    this.pursue = null;
    /** @type {Record<"draw" | "settle" | "mark", (() => void)[]> & {select: ((details: Details | null) => void)[]}} */
    this.listeners = { draw: [], settle: [], mark: [], select: [] };
    this.fetching = this.drawing = false;

    this.canvas = el("canvas");
    this.extent = el("div", {}, this.canvas);
    this.element = el(
      "div",
      {
        class: "lanes",
        tabindex: "0",
        role: "application",
        "aria-label": label,
        "aria-busy": "true",
        "data-first": "",
      },
      this.extent,
    );
    this.element.addEventListener("scroll", () => this.update());
    new ResizeObserver(() => this.rearrange()).observe(this.element);
    onThemeChange(() => this.update());
  }

  /** The width of the lanes' titles. */
  get gutter() {
    return this.element.clientWidth < 700 ? 110 : 200;
  }

  get width() {
    return Math.max(1, this.element.clientWidth - this.gutter);
  }

  /** The process that was last gone to, while it is on screen; or else the topmost. */
  get group() {
    const { scrollTop, clientHeight } = this.element;
    const groups = this.lanes
      .between(scrollTop + this.lanes.stuck + 1, scrollTop + clientHeight)
      .filter((band) => !band.pinned)
      .map((band) => band.group);
    return groups.includes(this.sought) ? this.sought : (groups[0] ?? 0);
  }

  /** @param {number} x */
  timeAt(x) {
    return (
      this.shown.start + ((x - this.gutter) / this.width) * (this.shown.end - this.shown.start)
    );
  }

  /** @param {number} time */
  xOf(time) {
    return (
      this.gutter + ((time - this.shown.start) / (this.shown.end - this.shown.start)) * this.width
    );
  }

  /** @param {Span} span */
  moveTo({ start, end }, smoothly = false) {
    const length = clamp(end - start, SHORTEST_SPAN, this.length);
    const from = clamp((start + end - length) / 2, 0, this.length - length);
    this.span = { start: from, end: from + length };
    const glides = smoothly && !matchMedia("(prefers-reduced-motion: reduce)").matches;
    this.glide = { from: this.shown, began: glides ? performance.now() : -Infinity };
    if (!glides) this.shown = this.span;
    this.rearrange();
  }

  /** @param {number} factor Below 1 zooms in. @param {number} share Of the width: the point that stays. */
  zoom(factor, share, smoothly = false) {
    const before = this.span.end - this.span.start;
    const after = clamp(before * factor, SHORTEST_SPAN, this.length);
    const start = this.span.start + (before - after) * share;
    this.moveTo({ start, end: start + after }, smoothly);
  }

  /** @param {number} share Of the width. */
  pan(share, smoothly = false) {
    const by = share * (this.span.end - this.span.start);
    this.moveTo({ start: this.span.start + by, end: this.span.end + by }, smoothly);
  }

  /** @param {Span} span */
  frame({ start, end }, margin = 0.08, smoothly = true) {
    const room = end > start ? (end - start) * margin : (this.span.end - this.span.start) / 20;
    this.moveTo({ start: start - room, end: end + room }, smoothly);
  }

  /** @param {Span | null} range */
  mark(range) {
    this.range = range;
    for (const listener of this.listeners.mark) listener();
    this.update();
  }

  /** @param {boolean} shown */
  showWrappers(shown) {
    if (shown === this.showsWrappers) return;
    this.showsWrappers = shown;
    for (const picture of this.pictures.values()) picture.resolution = -1;
    this.rearrange();
  }

  /** The top and height of the row in which a slice is drawn. @param {Position} slice */
  boxOf({ lane, row, start }) {
    const level = (this.pictures.get(lane)?.rows ?? []).findIndex((marks) =>
      marksIn(marks, { start, end: start }).some((mark) => mark.row === row),
    );
    const band = this.lanes.bandOf(lane);
    return rowBox(band, level >= 0 ? level : Math.min(row, this.lanes.depths[lane].rows - 1));
  }

  /** @param {number} x @param {number} otherX */
  markBetween(x, otherX) {
    const [start, end] = [x, otherX]
      .map((one) => Math.round(this.timeAt(clamp(one, this.gutter, this.gutter + this.width))))
      .sort((a, b) => a - b);
    this.mark(start < end ? { start, end } : null);
  }

  /** @param {Slice | null} slice */
  async select(slice) {
    this.selected = slice;
    this.linked = [];
    this.update();
    const details = slice && (await this.source.details(slice));
    if (this.selected !== slice) return;
    this.selected = details && details.slice;
    this.linked = details?.linked ?? [];
    for (const listener of this.listeners.select) listener(details);
    // The details pane may have grown and covered the slice.
    if (slice) this.pursue ??= () => this.scrollTo(slice, 0);
    this.rearrange();
  }

  /** Selects a slice and brings it on screen. @param {Slice} slice */
  reveal(slice, zoomIfNarrow = true) {
    const [length, own] = [this.span.end - this.span.start, slice.end - slice.start];
    if (zoomIfNarrow && own > 0 && (own / length) * this.width < LABEL_PIXELS) this.frame(slice, 3);
    else if (zoomIfNarrow && own > length) this.frame(slice);
    else if (slice.end < this.span.start || slice.start > this.span.end) {
      this.pan((slice.start - this.span.start) / length - 0.3, true);
    }
    this.lanes.expose(slice.lane);
    if (nameOf(slice.name).wrapper) this.showWrappers(true);
    this.pursue = () => this.scrollTo(slice, 2 * ROW);
    const selecting = this.select(slice);
    this.rearrange();
    return selecting;
  }

  /**
   * Scrolls as little as possible to bring a slice on screen.
   * @private
   * @param {Slice} slice
   * @param {number} margin
   */
  scrollTo(slice, margin) {
    if (this.lanes.stuck && this.lanes.pinned.has(slice.lane)) return;
    const [top, height] = this.boxOf(slice);
    const { scrollTop, clientHeight } = this.element;
    this.element.scrollTop = clamp(
      scrollTop,
      top + height + margin - clientHeight,
      top - this.lanes.stuck - HEADER - margin,
    );
  }

  /** @param {number} group */
  showGroup(group) {
    this.sought = group;
    this.lanes.unfold(group);
    this.pursue = () =>
      (this.element.scrollTop = this.lanes.headerOf(group).top - this.lanes.stuck);
    this.rearrange();
  }

  /** What lies under a point of the canvas. @param {number} x @param {number} y */
  hit(x, y) {
    const { scrollTop } = this.element;
    const [under] = this.lanes.between(scrollTop + y, scrollTop + y);
    const first = this.lanes.firstAt(scrollTop);
    const isOnHeader = !this.lanes.sideBySide && !under?.pinned && y < this.lanes.stuck + HEADER;
    const band = isOnHeader && first && !first.header ? this.lanes.headerOf(first.group) : under;
    if (!band || x < this.gutter) return { band, slice: null };
    const rows = this.pictures.get(band.lane)?.rows ?? [];
    const [row, time] = [rowAt(band, scrollTop + y), this.timeAt(x)];
    const mark =
      this.layout.lanes[band.lane]?.kind === "counter"
        ? sampleAt(rows, time)
        : nearestMark(rows[row] ?? [], time, this.timeAt(x + 3) - time);
    return { band, slice: mark ? { ...mark, lane: band.lane } : null };
  }

  /** Lays the lanes out again, after one has opened, closed or changed its depth. */
  rearrange() {
    const y = this.element.scrollTop + this.anchorY;
    const anchor = this.lanes.between(y, y).find((band) => !band.pinned);
    const margin = MARGIN * (this.span.end - this.span.start);
    this.lanes.arrange({ start: this.span.start - margin, end: this.span.end + margin });
    this.lanes.stick(this.element);
    const { clientHeight } = this.element;
    this.canvas.style.height = `${clientHeight}px`;
    this.extent.style.height = `${Math.max(clientHeight, this.lanes.height + HEADER)}px`;
    if (this.pursue) this.pursue();
    else if (anchor && this.element.scrollTop > 0) {
      const now = anchor.header
        ? this.lanes.headerOf(anchor.group)
        : this.lanes.bandOf(anchor.lane);
      const within = Math.min(y - anchor.top, now.height - 1);
      if (!now.pinned && (now.lane === anchor.lane || anchor.header))
        this.element.scrollTop = now.top + within - this.anchorY;
    }
    this.update();
  }

  /** Draws with the marks at hand, and fetches better ones. */
  update() {
    if (!this.element.clientHeight) return;
    this.lanes.stick(this.element);
    this.element.setAttribute("aria-busy", "true");
    this.fetchMarks();
    if (this.drawing) return;
    this.drawing = true;
    requestAnimationFrame(() => this.draw());
  }

  /** @private */
  draw() {
    this.drawing = false;
    const { from, began } = this.glide;
    const left = (1 - Math.min(1, (performance.now() - began) / GLIDE_MS)) ** 3;
    const { start, end } = this.span;
    this.shown = { start: start + (from.start - start) * left, end: end + (from.end - end) * left };
    paint(this);
    for (const listener of this.listeners.draw) listener();
    if (left > 0) this.update();
    else if (!this.fetching) {
      this.pursue = null;
      this.element.setAttribute("aria-busy", "false");
      for (const listener of this.listeners.settle) listener();
    }
  }

  /** @param {boolean} shown */
  showPath(shown) {
    this.path = shown ? new Map() : null;
    for (const picture of this.pictures.values()) picture.resolution = -1;
    this.update();
  }

  /** @private @param {number[]} lanes @param {Span} span @param {number} resolution */
  async fetchPath(lanes, span, resolution) {
    const { path, source, layout } = this;
    if (!path) return;
    const groups = new Set(lanes.map((lane) => layout.lanes[lane].group));
    const fetching = [...groups].map(async (group) => {
      if (this.lanes.open[group])
        path.set(group, (await source.path?.(group, span, resolution)) ?? []);
    });
    await Promise.all(fetching);
  }

  /**
   * Makes one request at a time, so that a fast gesture skips the zooms that it passes.
   * @private
   */
  async fetchMarks() {
    if (this.fetching) return;
    const { span, query } = this;
    const length = span.end - span.start;
    const pixel = length / this.width;
    const resolution = Math.floor(2 ** Math.ceil(Math.log2(FINEST_PIXELS * pixel)));
    const { scrollTop, clientHeight } = this.element;
    const near = this.lanes
      .between(scrollTop - OVERSCAN, scrollTop + clientHeight + OVERSCAN)
      .flatMap(({ lane }) => [lane, this.lanes.waitsOf(lane)]);
    const stale = near.filter((lane) => {
      const held = this.pictures.get(lane);
      const covers = held && held.start <= span.start && span.end <= held.end;
      return lane >= 0 && !(covers && held.resolution === resolution && held.query === query);
    });
    if (!stale.length) return;
    const wanted = {
      start: Math.floor(span.start - MARGIN * length),
      end: Math.ceil(span.end + MARGIN * length),
    };
    this.fetching = true;
    try {
      const pictures = await this.source.picture(stale, wanted, resolution, query);
      await this.fetchPath(stale, wanted, resolution);
      for (const lane of this.pictures.keys()) if (!near.includes(lane)) this.pictures.delete(lane);
      stale.forEach((lane, at) => {
        const folds = !this.showsWrappers && this.layout.lanes[lane].kind === "thread";
        const rows = folds ? withoutWrappers(pictures[at]) : pictures[at];
        this.pictures.set(lane, { ...wanted, rows, resolution, query });
        this.lanes.measure(lane, rows, (mark) => {
          if (this.selected?.lane === lane && this.selected.row === mark.row) return true;
          return mark.count === 1 && mark.end - mark.start >= LABEL_PIXELS * pixel;
        });
      });
    } finally {
      this.fetching = false;
    }
    this.rearrange();
  }
}
