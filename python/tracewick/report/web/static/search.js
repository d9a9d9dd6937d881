// The timeline's search box.

import { complain, el, iconButton, searchBox } from "./dom.js";
import { counted } from "./format.js";

export class Search {
  /** @param {import("./timeline.js").Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    this.moving = Promise.resolve();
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

  /** @param {string} text */
  set(text) {
    this.input.value = text;
    return this.look(text);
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

  /**
   * Queues a move, since each move starts from the match that the one before found.
   * @param {number} direction
   */
  next(direction) {
    this.moving = this.moving.then(() => this.move(direction)).catch(complain);
  }

  /**
   * Goes to the next match from the selection, or else from the screen's edge. It wraps around.
   * @private
   * @param {number} direction
   */
  async move(direction) {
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

  /** @param {string} query @param {Span} span */
  async showFirstIn(query, { start }) {
    const { timeline } = this;
    await this.set(query);
    const [lane] = timeline.lanes.ofGroup[timeline.group];
    const { found } = await timeline.source.find(query, 1, { start, lane, row: 0 });
    if (found && found.start <= timeline.span.end) await timeline.reveal(found);
  }

  /** @param {string} query */
  async showLongest(query) {
    const found = await this.set(query);
    if (!found) return;
    this.timeline.frame(found, 1);
    await this.timeline.reveal(found, false);
  }
}
