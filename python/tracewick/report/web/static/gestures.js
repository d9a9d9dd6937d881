// The timeline's pointer: dragging, the wheel, hovering and clicks.

import { clamp, el } from "./dom.js";
import { counted, counterValue, duration, shortPath } from "./format.js";
import { HEADER } from "./lanes.js";
import { kindOf, labelOf, nameOf } from "./names.js";
import { waitWithin } from "./overlays.js";
import { titleOf } from "./painter.js";
import { hideTip, showTip } from "./tooltip.js";

/** @typedef {import("./timeline.js").Timeline} Timeline */

const LEAST_DRAG = 4;
const ZOOM_PER_PIXEL = 0.006;
const LINE_PIXELS = 16;

/**
 * @param {HTMLElement} element
 * @param {(x: number, y: number, event: PointerEvent) => {move: (x: number, y: number) => void, click: () => void}} begin
 */
export function onDrag(element, begin) {
  element.addEventListener("pointerdown", (down) => {
    if (down.button !== 0) return;
    const { left, top } = element.getBoundingClientRect();
    const { move, click } = begin(down.clientX - left, down.clientY - top, down);
    const listening = new AbortController();
    const { signal } = listening;
    let moved = false;
    /** @param {PointerEvent} event */
    const follow = ({ clientX, clientY }) => {
      moved ||= Math.hypot(clientX - down.clientX, clientY - down.clientY) >= LEAST_DRAG;
      if (moved) move(clientX - left, clientY - top);
    };
    element.setPointerCapture(down.pointerId);
    element.addEventListener("pointermove", follow, { signal });
    element.addEventListener("pointerup", () => moved || click(), { signal });
    element.addEventListener("lostpointercapture", () => listening.abort(), { signal });
  });
}

/** A pinch arrives as the wheel with Ctrl. @param {HTMLElement} element @param {Timeline} timeline */
export function onWheel(element, timeline, alwaysZooms = false) {
  /** @param {WheelEvent} event */
  const turn = (event) => {
    const unit = event.deltaMode ? LINE_PIXELS : 1;
    const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    hideTip();
    timeline.pursue = null;
    if (sideways || event.shiftKey) {
      timeline.pan((unit * (sideways ? event.deltaX : event.deltaY)) / timeline.width);
    } else if (event.ctrlKey || event.metaKey || alwaysZooms) {
      const share = clamp((event.offsetX - timeline.gutter) / timeline.width, 0, 1);
      timeline.zoom(Math.exp(ZOOM_PER_PIXEL * clamp(unit * event.deltaY, -100, 100)), share);
    } else return;
    event.preventDefault();
  };
  element.addEventListener("wheel", turn, { passive: false });
}

/** @param {Timeline} timeline @param {ReturnType<Timeline["hit"]>} hit @param {boolean} onTitle */
function describe(timeline, { band, slice }, onTitle) {
  const { layout } = timeline;
  if (!band) return null;
  const [lane, owner] = [layout.lanes[band.lane], titleOf(layout.groups[band.group])];
  if (onTitle && !band.header) {
    return [
      el("b", {}, lane.title),
      el("p", "muted", `${counted(lane.slices, "event")} · ${owner}`),
    ];
  }
  if (!slice) return null;
  const { label: text, file, line } = nameOf(slice.name);
  if (lane.kind === "counter")
    return [el("b", {}, text), el("p", {}, counterValue(text, slice.link))];
  const time = duration(slice.end - slice.start);
  if (slice.count > 1) {
    return [
      el("b", {}, `${counted(slice.count, "event")} in ${time}`),
      el("p", "muted", `among them ${text}`),
    ];
  }
  const facts = [kindOf(slice.name), shortPath(file, line)].filter(Boolean).join(" · ");
  const wait = waitWithin(timeline, slice);
  return [
    el("b", {}, labelOf(slice)),
    el("p", {}, time),
    wait && el("p", {}, wait),
    el("p", "muted", facts),
  ];
}

/** @param {Timeline} timeline @param {number} x @param {number} y */
function click(timeline, x, y) {
  const { band, slice } = timeline.hit(x, y);
  const { open, folded } = timeline.lanes;
  if (band?.header && !slice) {
    open[band.group] = !open[band.group];
    const top = Math.min(timeline.element.scrollTop, band.top);
    timeline.pursue = () => (timeline.element.scrollTop = top);
  } else if (band && x < timeline.gutter) {
    folded[band.lane] = !folded[band.lane];
  } else {
    timeline.select(slice);
    return;
  }
  timeline.rearrange();
}

/**
 * Returns a function that gives the pointer's position as a share of the width, or null.
 * @param {Timeline} timeline
 */
export function listenToPointer(timeline) {
  const { canvas, element } = timeline;
  /** @type {number | null} */
  let share = null;
  onWheel(canvas, timeline);
  onDrag(canvas, (fromX, fromY, { shiftKey }) => {
    const { start, end } = timeline.span;
    let lastY = fromY;
    timeline.sought = timeline.hit(fromX, fromY).band?.group ?? timeline.sought;
    /** @param {number} x @param {number} y */
    const move = (x, y) => {
      hideTip();
      if (shiftKey) return timeline.markBetween(fromX, x);
      const by = ((fromX - x) / timeline.width) * (end - start);
      element.scrollTop += lastY - y;
      lastY = y;
      timeline.moveTo({ start: start + by, end: end + by });
    };
    return { move, click: () => click(timeline, fromX, fromY) };
  });
  canvas.addEventListener("dblclick", ({ offsetX, offsetY }) => {
    const { slice } = timeline.hit(offsetX, offsetY);
    if (slice) timeline.frame(slice);
  });
  canvas.addEventListener("pointermove", ({ offsetX, offsetY, clientX, clientY, buttons }) => {
    share = clamp((offsetX - timeline.gutter) / timeline.width, 0, 1);
    timeline.anchorY = offsetY;
    if (buttons) return;
    const [hit, onTitle] = [timeline.hit(offsetX, offsetY), offsetX < timeline.gutter];
    const content = describe(timeline, hit, onTitle);
    canvas.style.cursor = content || hit.band?.header ? "pointer" : "grab";
    if (content) showTip(clientX, clientY, content);
    else hideTip();
  });
  canvas.addEventListener("pointerleave", () => {
    share = null;
    timeline.anchorY = HEADER;
    hideTip();
  });
  return () => share;
}
