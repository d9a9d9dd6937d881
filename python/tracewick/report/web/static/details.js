// The pane under the timeline: all that is known of the selected slice.

import { button, el, fill } from "./dom.js";
import { counted, counterValue, duration, moment, number } from "./format.js";
import { sampleAt } from "./marks.js";
import { colorOf, kindOf, labelOf, nameOf } from "./names.js";
import { titleOf } from "./painter.js";
import { swatch } from "./tooltip.js";

const SHOWN_LINKS = 5;
const LONG_NAME = 100;
const HINTS = [
  ["W S", "or Ctrl and the wheel to zoom"],
  ["A D", "or drag to pan"],
  ["Shift", "and drag to mark a range"],
  ["?", "for all keys"],
];

/** @param {[string, import("./dom.js").Child][]} pairs */
function factList(pairs) {
  const known = pairs.filter(([, value]) => value);
  return el(
    "dl",
    {},
    ...known.flatMap(([key, value]) => [el("dt", "muted", key), el("dd", {}, value)]),
  );
}

/** @param {Name} name @param {string[]} lines */
function sourceOf({ file, line }, lines) {
  const indent = Math.min(...lines.filter((text) => text.trim()).map((text) => text.search(/\S/)));
  const rows = lines.map((text, at) =>
    el("div", {}, el("span", "muted", `${line + at}`), text.slice(indent)),
  );
  return el(
    "div",
    "source",
    el("p", "code muted", `${file}:${line}`),
    rows.length > 0 && el("pre", {}, ...rows),
  );
}

export class DetailsPane {
  /** @param {import("./timeline.js").Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    this.element = el("section", {
      class: "details",
      "aria-label": "Details",
      "aria-live": "polite",
    });
    const hints = HINTS.map(([keys, meaning]) =>
      el("span", {}, ...keys.split(" ").map((key) => el("kbd", {}, key)), ` ${meaning}`),
    );
    this.idle = el("div", "idle", el("p", "hints muted", ...hints));
    timeline.listeners.select.push((details) => this.show(details));
    this.show(null);
  }

  /** Shown while nothing is selected. @param {Node} findings */
  offer(findings) {
    this.idle.append(findings);
  }

  /** @private @param {Details} details */
  links({ slice, linked, linkedCount }) {
    const onDevice = this.timeline.layout.lanes[slice.lane].kind === "stream";
    const buttons = linked.slice(0, SHOWN_LINKS).map((other) => {
      const delay = onDevice
        ? `${duration(slice.start - other.start)} before`
        : `${duration(other.start - slice.start)} later`;
      const link = button("link", () => this.timeline.reveal(other), labelOf(other));
      return el("div", "linked", link, el("span", "muted", delay));
    });
    const more = linkedCount > SHOWN_LINKS && `and ${number(linkedCount - SHOWN_LINKS)} more`;
    /** @type {[string, import("./dom.js").Child]} */
    const pair = [
      onDevice ? "Launched by" : "Launches",
      linkedCount > 0 && el("div", {}, ...buttons, more),
    ];
    return pair;
  }

  /** @private @param {Details | null} details */
  show(details) {
    this.element.scrollTop = 0;
    if (!details) {
      fill(this.element, this.idle);
      return;
    }
    const { slice, facts, fullName = nameOf(slice.name).text } = details;
    const { layout } = this.timeline;
    const [name, lane, joined] = [
      nameOf(slice.name),
      layout.lanes[slice.lane],
      (slice.count ?? 1) > 1,
    ];
    const remarks = [
      facts?.open && "It had not ended when the record stops.",
      facts?.clipped && "It began before the record does.",
      facts?.inherited && "The parent process made this call.",
      joined && "This page joins them; tracewick view shows each.",
    ];
    const title = joined
      ? `${counted(slice.count ?? 0, "event")}, among them ${name.label}`
      : labelOf(slice);
    const own = factList([
      lane.kind === "counter"
        ? ["Value", this.valueOf(slice)]
        : ["Duration", duration(slice.end - slice.start)],
      ["Start", moment(slice.start, 1)],
      ["Lane", `${titleOf(layout.groups[lane.group])}, ${lane.title}`],
      [
        "In the trace",
        facts &&
          facts.count > 1 &&
          counted(facts.count, "time") +
            (facts.longest ? `, the longest ${duration(facts.longest)}` : ""),
      ],
      ["Note", remarks.filter(Boolean).join(" ")],
    ]);
    const more = factList([
      this.links(details),
      ...details.arguments.map(({ key, value }) => /** @type {[string, string]} */ ([key, value])),
      ["Full name", (fullName !== name.label || fullName.length > LONG_NAME) && fullName],
    ]);
    fill(
      this.element,
      el(
        "h2",
        {},
        swatch(colorOf(slice.name)),
        el("span", {}, title),
        el("small", "muted", kindOf(slice.name)),
      ),
      el(
        "div",
        "facts",
        own,
        more.childElementCount > 0 && more,
        name.file && sourceOf(name, details.source),
      ),
    );
  }

  /** @private @param {Slice} sample */
  valueOf({ lane, start }) {
    const sample = sampleAt(this.timeline.pictures.get(lane)?.rows ?? [], start);
    return sample && counterValue(this.timeline.layout.lanes[lane].title, sample.link);
  }
}
