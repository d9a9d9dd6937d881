// The pane under the timeline: all that is known of the selected slice.

import { button, el, fill } from "./dom.js";
import { counted, counterValue, duration, moment, number, rate, shortPath } from "./format.js";
import { sampleAt } from "./marks.js";
import { colorOf, kindOf, labelOf, nameOf } from "./names.js";
import { waitWithin } from "./overlays.js";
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
    /** What the pane shows while nothing is selected. @type {HTMLElement | null} */
    this.summary = null;
    /** @type {Details | null} */
    this.details = null;
    /** The text that comes from the marks on screen, which may arrive after the details. */
    this.fromMarks = "";
    timeline.listeners.select.push((details) => this.show(details));
    // A range that has just been marked is of more interest than an earlier selection.
    timeline.listeners.mark.push(() => this.summary && timeline.range && this.show(null));
    timeline.listeners.settle.push(() => {
      const known = this.details && !this.fromMarks && this.readMarks(this.details.slice);
      if (known) this.show(this.details);
    });
    this.show(null);
  }

  /** @param {HTMLElement | null} summary */
  summarise(summary) {
    this.summary = summary;
    const shown = summary ?? this.idle;
    if (!this.timeline.selected && this.element.firstChild !== shown) this.show(null);
  }

  /** @private @param {Launcher} launcher */
  launcher({ operator, forward, shapes, module, kernels, ...rest }) {
    /** @param {Slice | null} slice */
    const link = (slice) => {
      if (!slice) return null;
      const { label, file, line } = nameOf(slice.name);
      const text = file ? `${label} (${shortPath(file, line)})` : label;
      return button("link", () => this.timeline.reveal(slice), text);
    };
    const rates = [
      rest.flops_per_second && rate(rest.flops_per_second, "FLOP"),
      rest.bytes_per_second && rate(rest.bytes_per_second, "B"),
    ].filter(Boolean);
    const over = kernels > 1 ? `, over the operator's ${kernels} kernels` : "";
    return factList([
      ["Operator", link(operator)],
      ["Shapes", shapes + (rest.of_like_call ? ", as in a call with the same kernels" : "")],
      ["Backward of", link(forward)],
      ["Module", module],
      ["Your code", link(rest.function)],
      ["Speed", rates.length > 0 && rates.join(", ") + over],
    ]);
  }

  /** Adds the findings to what is shown while nothing is selected. @param {Node} findings */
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
    this.details = details;
    if (!details) {
      const shown = this.summary ?? this.idle;
      // Attaching a summary again would make the browser lay out its whole table again.
      if (this.element.firstChild !== shown) fill(this.element, shown);
      return;
    }
    const { slice, facts, launcher, fullName = nameOf(slice.name).text } = details;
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
    this.fromMarks = this.readMarks(slice) ?? "";
    const own = factList([
      ["Duration", lane.kind !== "counter" && duration(slice.end - slice.start)],
      [lane.kind === "counter" ? "Value" : "Of which", this.fromMarks],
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
    const code = launcher?.function ? nameOf(launcher.function.name) : name;
    const causes = launcher && this.launcher(launcher);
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
        causes && causes.childElementCount > 0 && causes,
        more.childElementCount > 0 && more,
        code.file && sourceOf(code, details.source),
      ),
    );
  }

  /** A counter's value, or a collective's wait. @private @param {Slice} slice */
  readMarks(slice) {
    const { lane, start } = slice;
    if (this.timeline.layout.lanes[lane].kind !== "counter")
      return waitWithin(this.timeline, slice);
    const sample = sampleAt(this.timeline.pictures.get(lane)?.rows ?? [], start);
    return sample && counterValue(this.timeline.layout.lanes[lane].title, sample.link);
  }
}
