// The timeline's search box.

import { el, iconButton, searchBox } from "./dom.js";
import { counted } from "./format.js";

export class Search {
  /** @param {import("./timeline.js").Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    this.input = searchBox("Search names and files", (text) => this.look(text));
    this.count = el("span", { class: "muted", role: "status" });
    this.buttons = [
      iconButton("‹", "Previous match (Shift+Enter)", () => this.next(-1)),
      iconButton("›", "Next match (Enter)", () => this.next(1)),
    ];
    this.element = el("div", "search", this.input, ...this.buttons, this.count);
    this.input.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.next(event.shiftKey ? -1 : 1);
      if (event.key !== "Escape" && event.key !== "ArrowDown") return;
      event.preventDefault();
      timeline.element.focus();
    });
    this.look("");
  }

  /** Highlights the matches, and returns the longest. @private @param {string} text */
  async look(text) {
    const { timeline } = this;
    timeline.query = text;
    timeline.update();
    const answer = text ? await timeline.source.find(text, 0, { start: 0, lane: 0, row: 0 }) : null;
    if (timeline.query !== text) return null;
    this.count.textContent = answer ? counted(answer.count, "match", "matches") : "";
    for (const button of this.buttons) button.disabled = !answer?.count;
    return answer?.found;
  }

  /** From the selection or else the edge of the screen, and round the end. @param {number} direction */
  async next(direction) {
    const { query, source, selected, span, length } = this.timeline;
    if (!query) return;
    /** @param {number} start */
    const edge = (start) => ({ start, lane: 0, row: 0 });
    const from = selected ?? edge(direction > 0 ? span.start - 1 : span.end);
    const found =
      (await source.find(query, direction, from)).found ??
      (await source.find(query, direction, edge(direction > 0 ? -1 : length + 1))).found;
    if (found) await this.timeline.reveal(found);
  }

  /** @param {string} query */
  async showLongest(query) {
    this.input.value = query;
    const found = await this.look(query);
    if (!found) return;
    this.timeline.frame(found, 1);
    await this.timeline.reveal(found, false);
  }
}
