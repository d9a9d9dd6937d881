// The frame of every page: its header, its tabs and the keys that work everywhere.

import { button, el, iconButton, isShortcut } from "./dom.js";
import { toggleTheme } from "./theme.js";
import { hideTip } from "./tooltip.js";

/** @type {Record<string, [string, string][]>} */
const KEYS = {
  Everywhere: [
    ["1 2 3 4", "Go to a tab"],
    ["/", "Search"],
    ["T", "Light or dark"],
    ["← → ↑ ↓", "Move within a chart"],
    ["Enter", "Show it on the timeline, or zoom the flame graph"],
  ],
  Timeline: [
    ["W S", "Zoom; or Ctrl and the wheel, or a pinch"],
    ["A D", "Pan; or drag, or Shift and the wheel"],
    ["0", "Show the whole trace"],
    ["← → ↑ ↓", "Select a neighbour, the caller or a callee"],
    ["F", "Zoom to the selection; or double-click"],
    ["M", "Mark its range; or drag on the ruler, or with Shift"],
    ["L", "Follow the arrow between a launch and its kernel"],
    ["N P", "Next or previous match"],
    ["[ ]", "Go to the previous or next process"],
    ["C", "Fold or unfold the selection's lane; or click its title"],
    ["K H", "Pin or hide the selection's lane; or point at its title"],
    ["U", "Show or fold torch's wrapper frames"],
    ["R", "Put the ranks' collectives side by side"],
    ["X", "Highlight the critical path"],
    ["V", "Compare the step with a typical one"],
    ["Esc", "Clear the selection"],
  ],
};

/** @param {string[]} topics */
function helpDialog(topics) {
  const sections = topics.flatMap((topic) => [
    el("h2", {}, topic),
    el(
      "dl",
      {},
      ...KEYS[topic].flatMap(([keys, meaning]) => [
        el("dt", {}, ...keys.split(" ").map((key) => el("kbd", {}, key))),
        el("dd", {}, meaning),
      ]),
    ),
  ]);
  const dialog = el("dialog", { "aria-label": "Keys" }, ...sections);
  dialog.append(button("control", () => dialog.close(), "Close"));
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  return dialog;
}

export class Shell {
  /**
   * @param {string} title
   * @param {Record<string, string>} tabs Their titles, by the name in the address.
   * @param {string} first
   */
  constructor(title, tabs, first) {
    const names = Object.keys(tabs);
    this.links = new Map(names.map((name) => [name, el("a", { href: `#${name}` }, tabs[name])]));
    this.panels = Object.fromEntries(
      names.map((name) => [name, el("div", { class: `panel ${name}`, tabindex: "-1" })]),
    );
    this.current = "";
    this.help = helpDialog("timeline" in tabs ? ["Everywhere", "Timeline"] : ["Everywhere"]);
    const header = el(
      "header",
      "top",
      el("span", "brand", "tracewick"),
      el("h1", { title }, title),
      el("nav", { "aria-label": "Sections" }, ...this.links.values()),
      iconButton("◐", "Light or dark (T)", toggleTheme),
      iconButton("?", "Keys (?)", () => this.help.showModal()),
    );
    document.body.append(header, el("main", {}, ...Object.values(this.panels)), this.help);
    const follow = () =>
      this.reveal(names.find((name) => location.hash.split("?")[0] === `#${name}`) ?? first);
    addEventListener("hashchange", follow);
    addEventListener("keydown", (event) => this.onKey(event));
    follow();
  }

  /**
   * Shows a tab and adds it to the history, so that the Back button returns.
   * @param {string} name
   */
  show(name) {
    this.reveal(name);
    location.hash = name;
  }

  /** @private @param {string} name */
  reveal(name) {
    if (name === this.current) return;
    this.current = name;
    hideTip();
    for (const [own, link] of this.links) {
      this.panels[own].hidden = own !== name;
      link.setAttribute("aria-current", own === name ? "page" : "false");
    }
    this.focusPanel();
  }

  focusPanel() {
    const panel = this.panels[this.current];
    const main = /** @type {HTMLElement | null} */ (panel.querySelector("[data-first]"));
    (main ?? panel).focus({ preventScroll: true });
  }

  /** @private @param {KeyboardEvent} event */
  onKey(event) {
    const typing = event.target instanceof Element && event.target.matches("input, select");
    if (typing || isShortcut(event) || event.defaultPrevented || this.help.open) return;
    const tab = Object.keys(this.panels)[Number(event.key) - 1];
    if (tab) this.show(tab);
    else if (event.key === "t") toggleTheme();
    else if (event.key === "?") this.help.showModal();
    else if (event.key === "/") this.panels[this.current].querySelector("input")?.select();
    else return;
    if (event.key === "/") this.panels[this.current].querySelector("input")?.focus();
    event.preventDefault();
  }
}
