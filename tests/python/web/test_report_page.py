import json
import os
import pickle
import re

import pytest
from browsing import SLOW_STEP, details, on_screen, press, settle, training
from compile_trace import RESIZED, graph, process, span
from gpu_trace import GpuTrace
from playwright.sync_api import expect

from tracewick.report.web.tables import fitted, notes_on

MARKUP = "</script><img src=x onerror=alert(1)><!--"


def open_page(tab, tracewick, *arguments, status=0):
    page = tracewick.folder / "page.html"
    tracewick(*arguments, "--html", page, status=status)
    tab.goto(page.as_uri())
    return page


def column(tab, position):
    return tab.locator(f"tbody td:nth-child({position})")


def document_of(page):
    return json.loads(re.search(r'id="document">(.*?)</script>', page.read_text())[1])


def test_the_report_can_be_explored_by_keyboard_and_asks_for_nothing(tab, tracewick):
    traces = [training(rank).write(tracewick.folder) for rank in range(2)]
    page = open_page(tab, tracewick, "report", *traces)
    expect(tab.get_by_role("button", name="Median step")).to_contain_text("10.0 ms")
    expect(tab.get_by_role("application", name="Host time")).to_contain_text("rank 1")
    for finding in tracewick.json("report", *traces)["findings"]:
        expect(tab.get_by_role("region", name="Findings")).to_contain_text(finding["text"])

    tab.get_by_role("application", name="Step times").focus()
    for _ in range(SLOW_STEP):
        tab.keyboard.press("ArrowRight")
    expect(tab.locator(".tooltip")).to_contain_text("Step 4: 30.0 ms")
    press(tab, "Enter")
    expect(on_screen(tab)).to_have_text("34.8 ms")
    tab.keyboard.press("/")
    tab.keyboard.type("GEMM")
    expect(tab.get_by_text("12 matches")).to_be_visible()
    press(tab, "Enter")
    expect(details(tab)).to_contain_text("Launched bycudaLaunchKernel100 µs before")
    tab.go_back()
    expect(tab.get_by_role("region", name="Findings")).to_be_visible()

    tab.keyboard.press("3")
    tab.keyboard.press("ArrowDown")
    expect(tab.locator(".flame .status")).to_contain_text("forward36.0 ms")
    tab.keyboard.press("Enter")
    expect(tab.locator(".frames")).not_to_contain_text("aten::add")

    tab.keyboard.press("4")
    tab.get_by_role("navigation", name="Tables").get_by_role("button", name="Operators").click()
    expect(column(tab, 1)).to_have_text(["aten::mm", "aten::add"])
    tab.get_by_role("button", name="Name", exact=True).press("Enter")
    expect(column(tab, 1)).to_have_text(["aten::add", "aten::mm"])
    tab.keyboard.press("/")
    tab.keyboard.type("MM")
    expect(column(tab, 1)).to_have_text(["aten::mm"])
    assert tab.requests == [page.as_uri()]

    expect(tab.locator("body")).to_have_css("background-color", "rgb(246, 246, 244)")
    tab.emulate_media(color_scheme="dark")
    expect(tab.locator("body")).to_have_css("background-color", "rgb(17, 18, 21)")


def test_text_from_a_trace_stays_text(tab, tracewick):
    trace = GpuTrace()
    trace.host("python_function", f"{MARKUP}.py(1): {MARKUP}", 0, 5000)
    trace.host("cpu_op", MARKUP, 10, 4000)
    trace.kernel(MARKUP, 20, 30, 3000)
    path = trace.write(tracewick.folder).rename(tracewick.folder / "<img src=x>.json")
    page = open_page(tab, tracewick, "report", path)
    expect(tab.get_by_role("heading", level=1)).to_have_text(path.name)
    tab.get_by_role("region", name="Kernels").get_by_role("button", name=MARKUP).click()
    settle(tab)
    expect(details(tab).get_by_role("heading")).to_contain_text(MARKUP)
    for key in "34":
        tab.keyboard.press(key)
        expect(tab.locator(".panel:visible")).to_contain_text(MARKUP)
    assert tab.locator("img").count() == 0 and tab.requests == [page.as_uri()]


def test_a_comparison_names_what_got_slower(tab, tracewick):
    before = training(0).write(tracewick.folder)
    after = training(1, forward_us=5000).write(tracewick.folder)
    page = open_page(tab, tracewick, "diff", before, after, "--fail-above", "5%", status=1)
    expect(tab.get_by_role("heading", name="whole loop is 15.0% slower")).to_be_visible()
    expect(tab.get_by_text("The median step: 10.0 ms -> 12.0 ms")).to_be_visible()
    expect(tab.get_by_text("The gate failed")).to_be_visible()
    changes = tab.get_by_role("application", name="Changes in self time per step")
    expect(changes.locator(".bar-row")).to_have_text([re.compile(r"forward.*\+2\.00 ms")])
    tab.keyboard.press("2")
    expect(column(tab, 1)).to_have_text(["forward"])
    assert tab.requests == [page.as_uri()]


def test_a_page_stays_under_10_mb_and_says_what_it_left_out(tab, tracewick):
    """Its names are long, all differ, and grow sixfold when they are escaped."""
    for rank in range(40):
        trace = training(rank, forward_us=9000 if rank == 33 else 3000)
        for at in range(250):
            trace.host("cpu_op", f"{rank} {at} {'<é' * 200}", 100 * at, 100 * at + 50, tid=7)
        trace.write(tracewick.folder)
    page = open_page(tab, tracewick, "report", tracewick.folder)
    assert page.stat().st_size < 10_000_000
    notes = tab.get_by_role("region", name="summarises")
    expect(notes).to_contain_text(re.compile(r"operators has [\d,]+ of its 10,002 rows"))
    expect(notes).to_contain_text("of 40 processes")
    expect(notes).to_contain_text("narrowest stacks")
    bars = tab.get_by_role("application", name="Host time").locator(".label span")
    expect(bars).to_have_text(["ranks 0-32, 34-39", "rank 33"])


def test_a_small_trace_keeps_every_event_and_every_table(tracewick):
    trace = training()
    path = trace.write(tracewick.folder)
    tables = tracewick.json("report", path, "--html", "page.html")
    document = document_of(tracewick.folder / "page.html")
    shown = {table["name"]: len(table["rows"]) for table in document["report"]["tables"]}
    del tables["findings"]
    assert shown == {
        key: len(rows) for key, rows in tables.items() if isinstance(rows, list) and rows
    }
    (layer,) = document["timeline"]["layers"]
    counts = [count for lane in layer["lanes"] for row in lane for count in row[3::7]]
    assert counts == [1] * (len(trace.events) + len(tables["steps"]))
    assert document["report"]["notes"] == []


@pytest.mark.parametrize(
    ("output", "cause"),
    [("rank0.json", "part of the trace"), (".", "is a folder"), ("no/page.html", "No such file")],
)
def test_an_output_that_cannot_be_written_is_explained(tracewick, output, cause):
    path = training().write(tracewick.folder)
    before = path.read_bytes()
    assert cause in tracewick("report", path, "--html", output, status=1).stderr
    assert path.read_bytes() == before and os.listdir(tracewick.folder) == [path.name]


def test_a_table_that_the_page_does_not_know_is_shown_too():
    rows = [{"when_at_ns": 1000 + at, "wait_ns": at, "ranks": [1, 2]} for at in range(1000)]
    (table,) = fitted({"news": rows, "empty": []}, most_bytes=2000, origin=1000)
    assert table["rows"][0] == [999, 999, "1, 2"] and table["moments"] == ["when_at_ns"]
    assert f"news has {len(table['rows'])} of its 1,000 rows" in notes_on([table])[0]


def test_compilations_are_shown_by_shape_and_phase(tab, tracewick):
    again = graph(2000, 2500, span("inductor_compile", 2100, 2400), id="0/1", shape="x[8]")
    job = process(graph(110, 1110), again | {"recompile_reason": RESIZED}, ends=(1200, 1300, 2600))
    path = tracewick.folder / "job.json"
    path.write_text(
        json.dumps({"tracewick": {"version": 1, "processes": [job]}, "traceEvents": []})
    )
    open_page(tab, tracewick, "report", path)
    bars = tab.get_by_role("application", name="Compilations").locator(".bar-row")
    expect(bars).to_have_text([re.compile(r"x\[4\].*1\.00 s"), re.compile(r"x\[8\].*500 ms")])
    bars.last.hover()
    expect(tab.locator(".tooltip")).to_contain_text(f"{RESIZED}Dynamo200 ms40.0%Inductor300 ms")
    tab.get_by_role("button", name="forward recompiled once").click()
    settle(tab)
    tab.locator(".lanes canvas").click(position={"x": 800, "y": 66})
    expect(details(tab)).to_contain_text("Duration500 ms")


def test_memory_is_drawn_over_time_and_at_its_peak(tab, tracewick):
    def allocation(address, size, function):
        frames = [
            {"name": name, "filename": "/job/train.py", "line": 7} for name in (function, "main")
        ]
        return {"action": "alloc", "addr": address, "size": size, "frames": frames}

    actions = [allocation(1, 3 * 2**20, "embed"), allocation(2, 2**20, MARKUP)]
    (tracewick.folder / "memory.pickle").write_bytes(pickle.dumps({"device_traces": [actions]}))
    open_page(tab, tracewick, "report", "memory.pickle")
    tab.get_by_role("application", name="Memory over time").focus()
    tab.keyboard.press("ArrowRight")
    expect(tab.get_by_text("4.0 MiB at")).to_be_visible()
    graph = tab.get_by_role("region", name="What held the memory at its peak")
    expect(graph.get_by_role("button", name=MARKUP)).to_contain_text("1.0 MiB (25.0%)")
    graph.get_by_role("button", name="embed (job/train.py:7): 3.0 MiB").click()
    expect(graph.get_by_role("button")).to_have_count(4)


def test_phases_layers_and_the_roofline_are_drawn(tab, tracewick):
    (tracewick.folder / "job.py").write_text(
        "import torch\n"
        "model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.Linear(32, 1))\n"
        "optimizer = torch.optim.SGD(model.parameters(), 0.0)\n"
        "for _ in range(4):\n"
        "    model(torch.ones(16, 64)).sum().backward()\n"
        "    optimizer.step()\n"
    )
    tracewick("run", "-o", "job.wick", "job.py")
    open_page(tab, tracewick, "report", "job.wick")
    expect(tab.get_by_role("region", name="Phases")).to_contain_text("backward")
    expect(tab.get_by_role("application", name="Layers")).to_contain_text("Sequential.1")
    expect(tab.get_by_role("region", name="Roofline")).to_contain_text("134 kFLOP a step")
    tab.get_by_role("application", name="Roofline").focus()
    tab.keyboard.press("ArrowRight")
    expect(tab.locator(".tooltip")).to_contain_text("FLOP a byte")
