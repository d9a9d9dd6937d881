// The two buttons that appear on a lane's title, to pin it and to hide it.

import { button, el } from "./dom.js";

/** @typedef {import("./timeline.js").Timeline} Timeline */

/** @param {Timeline} timeline @param {number} lane */
export function togglePin(timeline, lane) {
  const { pinned } = timeline.lanes;
  if (!pinned.delete(lane)) pinned.add(lane);
  timeline.rearrange();
}

/** @param {Timeline} timeline @param {number} lane */
export function hideLane(timeline, lane) {
  timeline.lanes.pinned.delete(lane);
  timeline.lanes.hidden.add(lane);
  if (timeline.selected?.lane === lane) timeline.select(null);
  timeline.rearrange();
}

/** @param {Timeline} timeline */
export function addLaneButtons(timeline) {
  const { canvas, element, extent, lanes } = timeline;
  let lane = -1;
  /** @param {string} label @param {(timeline: Timeline, lane: number) => void} act */
  const control = (label, act) =>
    button(
      "control",
      () => {
        box.hidden = true;
        act(timeline, lane);
        element.focus();
      },
      label,
    );
  const pin = control("Pin", togglePin);
  const box = el("div", { class: "lane-buttons", hidden: "" }, pin, control("Hide", hideLane));
  extent.append(box);
  canvas.addEventListener("pointermove", ({ offsetX, offsetY, buttons }) => {
    const { band } = timeline.hit(offsetX, offsetY);
    box.hidden = Boolean(buttons) || !band || band.header || offsetX >= timeline.gutter;
    if (!band || box.hidden) return;
    lane = band.lane;
    pin.textContent = band.pinned ? "Unpin" : "Pin";
    box.style.top = `${Math.max(band.top, element.scrollTop + lanes.coveredFor(band)) + 3}px`;
    box.style.left = `${timeline.gutter - box.offsetWidth - 4}px`;
  });
  for (const event of ["pointerleave", "scroll"])
    element.addEventListener(event, () => (box.hidden = true));
}
