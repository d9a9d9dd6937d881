// The tooltip that follows the pointer, and the keys that show a chart's tooltips without a
// pointer.

import { clamp, el, fill, isShortcut, styled } from "./dom.js";
import { duration, percent, sum } from "./format.js";
import { partColor } from "./theme.js";

const box = el("div", { class: "tooltip", role: "status", hidden: "" });

/** @param {number} x @param {number} y @param {import("./dom.js").Child[]} content */
export function showTip(x, y, content) {
  if (!box.isConnected) document.body.append(box);
  fill(box, ...content).hidden = false;
  const left = x + 14 + box.offsetWidth > innerWidth - 8 ? x - 14 - box.offsetWidth : x + 14;
  const top = y + 18 + box.offsetHeight > innerHeight - 8 ? y - 12 - box.offsetHeight : y + 18;
  box.style.translate = `${Math.max(8, left)}px ${Math.max(8, top)}px`;
}

export function hideTip() {
  box.hidden = true;
}

/** @param {string} color */
export function swatch(color) {
  return styled(el("i", "swatch"), { background: color });
}

/** @param {Parts} parts @param {number[]} values */
export function partsTable(parts, values, spell = duration) {
  const cells = parts.flatMap(([key, label], at) =>
    values[at]
      ? [
          el("span", {}, swatch(partColor(key)), label),
          el("span", "figure", spell(values[at])),
          el("span", "figure muted", percent(values[at], sum(values))),
        ]
      : [],
  );
  return el("div", "parts", ...cells);
}

/**
 * Makes the children of `grid` one stop for Tab, among which the arrow keys move.
 * @param {HTMLElement} grid
 * @param {number} columns
 * @param {(at: number) => import("./dom.js").Child[]} describe
 * @param {(at: number) => void} choose
 */
export function explorable(grid, columns, describe, choose) {
  const items = [...grid.children];
  const positions = new Map(items.map((item, at) => [item, at]));
  let current = 0;
  /** @param {Event} event */
  const under = (event) =>
    event
      .composedPath()
      .map((node) => positions.get(/** @type {Element} */ (node)))
      .find((at) => at !== undefined);
  /** @param {number} at */
  const moveTo = (at) => {
    items[current].classList.remove("current");
    current = clamp(at, 0, items.length - 1);
    items[current].classList.add("current");
    items[current].scrollIntoView({ block: "nearest" });
    const { left, width, top, height } = items[current].getBoundingClientRect();
    showTip(left + width / 2, top + height / 2, describe(current));
  };
  grid.tabIndex = 0;
  grid.setAttribute("role", "application");
  grid.classList.add("explorable");
  grid.addEventListener("pointermove", (event) => {
    const at = under(event);
    if (at === undefined) hideTip();
    else showTip(event.clientX, event.clientY, describe(at));
  });
  grid.addEventListener("pointerleave", hideTip);
  grid.addEventListener("blur", hideTip);
  grid.addEventListener("focus", () => grid.matches(":focus-visible") && moveTo(current));
  grid.addEventListener("click", (event) => {
    const at = under(event);
    if (at !== undefined) choose(at);
  });
  grid.addEventListener("keydown", (event) => {
    const down = columns < items.length ? columns : 0;
    const far = items.length;
    /** @type {Record<string, number>} */
    const moves = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -down,
      ArrowDown: down,
      Home: -far,
      End: far,
    };
    if (isShortcut(event)) return;
    if (event.key === "Enter") choose(current);
    else if (event.key === "Escape") hideTip();
    else if (moves[event.key]) moveTo(current + moves[event.key]);
    else return;
    event.preventDefault();
  });
  return grid;
}
