"""How soon `view` shows a large trace in a real browser, and how fast it zooms."""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from bench import measure
from bench.measure import TRACEWICK
from bench.synthetic_trace import write_trace

EVENTS = 50_000_000
RANKS = 1024
RANK_BYTES = 1_000_000
ZOOMS = 22
BROWSER_OPTIONS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Stacks 20 deep of 2,000 functions, in steps of 10,000 calls.
PROGRAM = """
import sys, tracewick
for at in range(2000):
    exec(f"def f{at}(): " + ("pass" if at % 20 == 19 else f"f{at + 1}()"))
outermost = [globals()[f"f{at}"] for at in range(0, 2000, 20)] * 5
for step in range(int(sys.argv[1]) // 10_000):
    for function in outermost:
        function()
    tracewick.step()
"""
# From the key to the frame that has the new detail.
TIME_A_KEY = """async (key) => {
  const lanes = document.querySelector(".lanes");
  const start = performance.now();
  lanes.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  while (lanes.ariaBusy === "true") await new Promise(requestAnimationFrame);
  return performance.now() - start;
}"""


# From the address that marks a range to the table of what it holds.
TIME_A_RANGE = """async ([from, to]) => {
  const [, end] = /span=\\d+_(\\d+)/.exec(location.hash);
  const shown = () => document.querySelector(".summary table");
  const [before, start] = [shown(), performance.now()];
  location.hash = `timeline?span=0_${end}&range=${Math.round(from * end)}_${Math.round(to * end)}`;
  while (!shown() || shown() === before) await new Promise(requestAnimationFrame);
  return performance.now() - start;
}"""
RANGES = [(0, 1), (0.1, 0.9), (0.31, 0.47), (0.5, 0.51), (0.7, 0.7001)]


def _peak_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _visit(tab: Page, trace: Path) -> tuple[float, ...]:
    """Seconds to the first picture and to the report, the zooms, the slowest range, and memory."""
    start = time.perf_counter()
    with subprocess.Popen([TRACEWICK, "view", trace], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            tab.goto(server.stdout.readline().split()[1])
            tab.wait_for_function("() => document.querySelector('.lanes')?.ariaBusy === 'false'")
            picture = time.perf_counter() - start
            tab.wait_for_function("() => document.querySelector('.tiles')")
            report = time.perf_counter() - start
            zooms = [tab.evaluate(TIME_A_KEY, key) for key in "0" + "w" * ZOOMS + "s" * ZOOMS]
            tab.wait_for_function("() => location.hash.includes('span=0_')")
            ranges = [tab.evaluate(TIME_A_RANGE, shares) for shares in RANGES]
            peak = _peak_mb(server.pid)
            return picture, report, statistics.median(zooms), max(zooms), max(ranges), peak
        finally:
            tab.goto("about:blank")
            server.terminate()


def _measure(tab: Page, what: str, trace: Path, rounds: int, has_targets: bool) -> None:
    visits = [_visit(tab, trace) for _ in range(min(rounds, 3))]
    picture, report, zoom, slowest, table, peak = map(statistics.median, zip(*visits, strict=True))
    page = trace.with_suffix(".html")
    written = measure.run([TRACEWICK, "report", trace, "--html", page])
    print(f"{what}: first picture {picture:.2f} s, report {report:.2f} s, ", end="")
    print(f"median zoom {zoom:.0f} ms; --html takes {written.seconds:.2f} s")
    if has_targets:
        measure.at_most("seconds to the first picture", picture, 3)
    measure.at_most("ms for the slowest zoom", slowest, 100)
    measure.at_most("ms for the slowest range's table", table, 300)
    measure.at_most("peak MB", peak, 1000)
    measure.at_most("MB of --html", page.stat().st_size / 1e6, 10)


def _record(scratch: Path, events: int) -> Path:
    program, trace = scratch / "program.py", scratch / "calls.wick"
    program.write_text(PROGRAM)
    measure.run([TRACEWICK, "run", "-o", trace, "--max-size", "2G", program, str(events)])
    return trace


def _write_ranks(scratch: Path, ranks: int) -> Path:
    folder, model = scratch / "ranks", scratch / "rank.json"
    folder.mkdir()
    write_trace(model, RANK_BYTES)
    text = model.read_text()
    for rank in range(ranks):
        (folder / f"rank{rank}.json").write_text(text.replace('"rank": 0', f'"rank": {rank}', 1))
    return folder


def view(scratch: Path, rounds: int, events: int = EVENTS, ranks: int = RANKS) -> None:
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or playwright.chromium.executable_path
        if not Path(path).exists():
            sys.exit("This suite needs Chromium: install your system's `chromium`.")
        browser = playwright.chromium.launch(executable_path=path, args=BROWSER_OPTIONS)
        tab = browser.new_page(viewport={"width": 1920, "height": 1080}, reduced_motion="reduce")
        tab.set_default_timeout(600_000)
        _measure(tab, f"{events:,} calls", _record(scratch, events), rounds, has_targets=True)
        _measure(
            tab, f"{ranks:,} ranks as JSON", _write_ranks(scratch, ranks), 1, has_targets=False
        )
