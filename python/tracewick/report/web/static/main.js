// Reads the page's document and puts the tabs together.

import { comparisonPage } from "./comparison.js";
import { complain, el, fill } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { findingList, overview } from "./overview.js";
import { perfettoControl } from "./perfetto.js";
import { ask, servedSource } from "./served_source.js";
import { Shell } from "./shell.js";
import { storedSource } from "./stored_source.js";
import { Tables } from "./tables.js";
import { followSystemTheme } from "./theme.js";
import { TimelinePanel } from "./timeline_panel.js";

const TABS = { overview: "Overview", timeline: "Timeline", flame: "Flame graph", tables: "Tables" };
const PROGRESS_MS = 250;

/** @param {Comparison} comparison */
function showComparison(comparison) {
  const { panels } = new Shell(
    comparison.title,
    { overview: "Changes", tables: "Tables" },
    "overview",
  );
  fill(panels.overview, comparisonPage(comparison));
  fill(panels.tables, new Tables(comparison.tables, null).element);
}

/** Shows progress bars until the panels have their content. @param {HTMLElement[]} panels */
async function showProgress(panels) {
  const bars = panels.map((panel) => {
    const bar = el("progress");
    fill(panel, el("label", "empty", "Reading the trace", bar));
    return bar;
  });
  while (bars.some((bar) => bar.isConnected)) {
    const fraction = await ask("progress");
    for (const bar of bars) bar.value = fraction;
    await new Promise((resolve) => setTimeout(resolve, PROGRESS_MS));
  }
}

/** @param {Stored | Served} page */
async function showReport(page) {
  const stored = page.kind === "report";
  const shell = new Shell(page.title, TABS, stored ? "overview" : "timeline");
  const { panels } = shell;
  if (!stored) showProgress(Object.values(panels));

  const timeline = new TimelinePanel(stored ? storedSource(page.timeline) : await servedSource());
  if (stored)
    timeline.toolbar.append(
      el("span", "muted", "tracewick view shows every event, and what a range holds"),
    );
  else timeline.toolbar.append(perfettoControl(timeline.timeline, page));
  fill(panels.timeline, timeline.element);
  shell.focusPanel();

  /** @type {Summary} */
  const report = stored ? page.report : await ask("report");
  /** @type {Actions} */
  const actions = {
    visit(place) {
      shell.show("timeline");
      timeline.visit(place);
    },
    find(query) {
      shell.show("timeline");
      timeline.search.showLongest(query);
    },
    browse(name) {
      shell.show("tables");
      tables.open(name);
    },
  };
  const tables = new Tables(report.tables, actions);
  fill(panels.overview, overview(report, actions));
  fill(panels.flame, new FlameGraph(actions).show(report.flame));
  fill(panels.tables, tables.element);
  if (report.findings.length) timeline.details.offer(findingList(report.findings, actions));
  timeline.openOnFailure(report.findings);
  if (shell.current === "flame") shell.focusPanel();
}

addEventListener("unhandledrejection", (event) => complain(event.reason));
followSystemTheme();
/** @type {Stored | Served | Comparison} */
const page = JSON.parse(document.getElementById("document")?.textContent ?? "");
if (page.kind === "diff") showComparison(page);
else showReport(page);
