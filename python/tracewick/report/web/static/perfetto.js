// Hands a range to the Perfetto UI. It goes from tab to tab within the browser, to no server.

import { button, el, fill } from "./dom.js";
import { bytes, duration, moment } from "./format.js";
import { request } from "./served_source.js";

const PING_MS = 100;
const PATIENCE_MS = 20_000;

/**
 * Pings the Perfetto tab until it answers, which means that it is ready.
 * @param {Window} tab
 * @param {string} origin
 * @returns {Promise<boolean>}
 */
function answers(tab, origin) {
  return new Promise((resolve) => {
    const listening = new AbortController();
    /** @param {boolean} answered */
    const settle = (answered) => {
      clearInterval(pinging);
      listening.abort();
      resolve(answered);
    };
    const pinging = setInterval(
      () => (tab.closed ? settle(false) : tab.postMessage("PING", origin)),
      PING_MS,
    );
    setTimeout(settle, PATIENCE_MS, false);
    addEventListener(
      "message",
      (event) => event.source === tab && event.data === "PONG" && settle(true),
      {
        signal: listening.signal,
      },
    );
  });
}

/**
 * The ranks whose processes are open. An empty list stands for all ranks.
 * @param {import("./timeline.js").Timeline} timeline
 */
function openRanks({ layout, lanes }) {
  const open = layout.groups.filter((_, at) => lanes.open[at]).map((group) => group.rank);
  return lanes.open.every(Boolean) ? [] : [...new Set(open)].filter((rank) => rank !== null);
}

/** @param {import("./timeline.js").Timeline} timeline @param {Served} page */
export function perfettoControl(timeline, page) {
  const status = el("span", { class: "muted", role: "status" });
  let saved = "";

  async function hand() {
    const { start, end } = timeline.range ?? timeline.span;
    const { origin } = new URL(page.perfetto);
    // The tab must open before anything is awaited, or the browser blocks it as a pop-up.
    const tab = open(page.perfetto);
    const listens = tab ? answers(tab, origin) : Promise.resolve(false);
    fill(status, `Exporting ${duration(end - start)}…`);
    try {
      const response = await request("export", { start, end, ranks: openRanks(timeline).join() });
      const buffer = await response.arrayBuffer();
      URL.revokeObjectURL(saved);
      saved = URL.createObjectURL(new Blob([buffer]));
      const fileName = `${page.title}.pftrace`;
      const save = el(
        "a",
        { href: saved, download: fileName },
        `Save it (${bytes(buffer.byteLength)})`,
      );
      fill(status, save);
      const title = `${page.title}, ${moment(start)} to ${moment(end)}`;
      if (await listens)
        tab?.postMessage({ perfetto: { buffer, title, fileName } }, origin, [buffer]);
      else fill(status, "Perfetto did not answer. ", save);
    } catch (problem) {
      tab?.close();
      fill(status);
      throw problem;
    }
  }

  const title = "The marked range, or else what is on screen";
  return el(
    "div",
    "search",
    status,
    button({ class: "control primary", title }, hand, "Open in Perfetto"),
  );
}
