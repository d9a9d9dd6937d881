// The two strips above the lanes: a map of the whole trace, and the times on screen.

import { clamp, el, freshContext } from "./dom.js";
import { duration, moment, sum } from "./format.js";
import { onDrag, onWheel } from "./gestures.js";
import { ticksOf } from "./painter.js";
import { canvasColors } from "./theme.js";

const MAP = 30;

export class Ruler {
  /** @param {import("./timeline.js").Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    this.element = el("canvas", { class: "ruler", "aria-hidden": "true" });
    /** @type {number[] | null} */
    this.activity = null;
    timeline.listeners.draw.push(() => this.draw());
    onDrag(this.element, (x, y) => (y < MAP ? this.dragOnMap(x) : this.dragOnScale(x)));
    onWheel(this.element, timeline, true);
  }

  /**
   * A drag that begins inside the map's frame moves the frame. Any other draws a new frame.
   * @private
   * @param {number} from
   */
  dragOnMap(from) {
    const { timeline } = this;
    /** @param {number} x */
    const timeAt = (x) => clamp((x - timeline.gutter) / timeline.width, 0, 1) * timeline.length;
    const { start, end } = timeline.span;
    const held = timeAt(from);
    const moves = start <= held && held <= end && end - start < timeline.length;
    return {
      move: (/** @type {number} */ x) =>
        timeline.moveTo(
          moves
            ? { start: start + timeAt(x) - held, end: end + timeAt(x) - held }
            : { start: Math.min(held, timeAt(x)), end: Math.max(held, timeAt(x)) },
        ),
      click: () => timeline.pan((held - start) / (end - start) - 0.5, true),
    };
  }

  /** @private @param {number} from */
  dragOnScale(from) {
    const { timeline } = this;
    return {
      move: (/** @type {number} */ x) => timeline.markBetween(from, x),
      click: () => timeline.mark(null),
    };
  }

  /** @private @param {CanvasRenderingContext2D} context @param {ReturnType<typeof canvasColors>} colors */
  drawMap(context, colors) {
    const { gutter, width, length, shown, pictures, source } = this.timeline;
    // The activity is fetched only after the first picture, which it would delay.
    if (!this.activity && pictures.size) {
      this.activity = [];
      source.activity().then((counts) => {
        this.activity = counts;
        this.draw();
      });
    }
    const counts = this.activity ?? [];
    const most = Math.max(1, ...counts);
    const outline = counts.map(
      (count, at) =>
        `V${MAP - (MAP - 5) * Math.sqrt(count / most)}H${gutter + ((at + 1) / counts.length) * width}`,
    );
    context.fillStyle = colors.muted;
    context.globalAlpha = 0.35;
    context.fill(new Path2D(`M${gutter} ${MAP}${outline.join("")}V${MAP}z`));
    context.globalAlpha = 1;
    const { kept, start } = this.timeline.layout.groups[this.timeline.group];
    const isWhole = kept[kept.length - 1].start <= start;
    context.fillText(
      `Whole trace: ${duration(length)}`,
      12,
      isWhole ? MAP / 2 + 1 : 9,
      gutter - 16,
    );
    if (!isWhole) {
      context.fillStyle = colors.kept;
      const time = duration(sum(kept.map((one) => one.end - one.start)));
      context.fillText(`Events kept for ${time}`, 12, 22, gutter - 16);
      for (const one of kept) {
        const size = Math.max(3, ((one.end - one.start) / length) * width);
        context.fillRect(
          gutter + Math.min((one.start / length) * width, width - size),
          MAP - 4,
          size,
          4,
        );
      }
    }
    if (shown.end - shown.start >= length) return;
    const left = Math.round(gutter + (shown.start / length) * width);
    const frame = Math.max(2, Math.round(((shown.end - shown.start) / length) * width));
    context.fillStyle = context.strokeStyle = colors.accent;
    context.strokeRect(left + 0.5, 2.5, frame - 1, MAP - 3);
    context.globalAlpha = 0.16;
    context.fillRect(left, 2, frame, MAP - 2);
    context.globalAlpha = 1;
  }

  /** @private */
  draw() {
    const { timeline, element } = this;
    const [context, colors] = [freshContext(element), canvasColors()];
    const [middle, height] = [(MAP + element.clientHeight) / 2 + 1, element.clientHeight - MAP];
    context.font = `11px ${colors.font}`;
    this.drawMap(context, colors);
    context.fillStyle = colors.line;
    context.fillRect(0, MAP, element.clientWidth, 1);
    context.fillRect(timeline.gutter - 1, 0, 1, element.clientHeight);
    const { step, times } = ticksOf(timeline);
    for (const time of times) {
      const x = Math.round(timeline.xOf(time));
      context.fillStyle = colors.line;
      context.fillRect(x, MAP, 1, height);
      context.fillStyle = colors.muted;
      context.fillText(moment(time, 10 ** Math.floor(Math.log10(step))), x + 5, middle);
    }
    if (!timeline.range) return;
    const { start, end } = timeline.range;
    const [from, to] = [start, end].map((time) =>
      clamp(timeline.xOf(time), timeline.gutter, timeline.gutter + timeline.width),
    );
    if (from === to) return;
    const text = duration(end - start);
    const room = context.measureText(text).width + 14;
    context.fillStyle = colors.accent;
    context.fillRect(from, element.clientHeight - 3, to - from, 3);
    context.fillRect((from + to - room) / 2, MAP + 4, room, height - 4);
    context.fillStyle = colors.surface;
    context.fillText(text, (from + to - room) / 2 + 7, middle + 1);
  }
}
