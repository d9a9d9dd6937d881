// The timeline's tab: its toolbar, ruler, lanes and details.

import { DetailsPane } from "./details.js";
import { button, complain, el, iconButton } from "./dom.js";
import { duration } from "./format.js";
import { listenToPointer } from "./gestures.js";
import { listenToKeys } from "./keys.js";
import { titleOf } from "./painter.js";
import { Ruler } from "./ruler.js";
import { Search } from "./search.js";
import { Timeline } from "./timeline.js";

export class TimelinePanel {
  /** @param {Source} source */
  constructor(source) {
    const timeline = new Timeline(source);
    this.timeline = timeline;
    this.search = new Search(timeline);
    this.details = new DetailsPane(timeline);
    listenToKeys(timeline, listenToPointer(timeline), (direction) => this.search.next(direction));

    const { groups } = source.layout;
    const chooser = el(
      "select",
      { "aria-label": "Go to a process" },
      ...groups.map((group) => el("option", {}, `${titleOf(group)} · pid ${group.pid}`)),
    );
    chooser.addEventListener("change", () => timeline.showGroup(chooser.selectedIndex));
    const visible = el("output", {
      class: "figure",
      "aria-label": "Time on screen",
      "aria-live": "off",
    });
    timeline.listeners.draw.push(() => {
      visible.textContent = duration(timeline.span.end - timeline.span.start);
      chooser.selectedIndex = timeline.group;
    });
    this.toolbar = el(
      "div",
      "toolbar",
      groups.length > 1 && chooser,
      el(
        "div",
        "search",
        iconButton("−", "Zoom out (S)", () => timeline.zoom(2, 0.5, true)),
        visible,
        iconButton("+", "Zoom in (W)", () => timeline.zoom(0.5, 0.5, true)),
        button(
          { class: "control", title: "Show the whole trace (0)" },
          () => timeline.frame({ start: 0, end: timeline.length }),
          "All",
        ),
      ),
      this.search.element,
      el("span", "spacer"),
    );
    this.element = groups.length
      ? el(
          "div",
          "sheet",
          this.toolbar,
          new Ruler(timeline).element,
          timeline.element,
          this.details.element,
        )
      : el("p", "empty", "The trace holds no events.");
  }

  /** @param {Place} place */
  visit(place) {
    const { timeline } = this;
    const { groups } = timeline.layout;
    const exact = groups.findIndex(({ process }) => process === place.process);
    const group =
      exact >= 0 ? exact : groups.findIndex(({ rank }) => rank !== null && rank === place.rank);
    timeline.frame(place);
    timeline.mark(place.end > place.start ? place : null);
    timeline.select(null);
    if (group >= 0) timeline.showGroup(group);
    else if (place.rank !== null)
      complain(`Rank ${place.rank} is not on this page; tracewick view shows all.`);
    timeline.element.focus();
  }
}
