"""The report names the code behind what it finds, and has an answer when it finds nothing."""

import textwrap

import pytest
from gpu_trace import GpuTrace

MS = 1000
LIBRARY = "/lib/python3.13/site-packages/trainer.py"


def loop(usual, slow):
    """Six steps of 100 ms, but step 3 takes 500. Calls are (name, start, end) in milliseconds."""
    trace, start = GpuTrace(0), 0
    for number in range(6):
        calls, length = (slow, 500) if number == 3 and slow else (usual, 100)
        trace.step(number, start * MS, (start + length) * MS)
        for name, begin, end in calls:
            category = "cpu_op" if name.startswith("aten::") else "python_function"
            trace.host(category, name, (start + begin) * MS, (start + end) * MS)
        start += length
    return trace


def text_of(tracewick, trace):
    return " ".join(tracewick("report", "--all", trace).stdout.split())


def record(tracewick, source):
    (tracewick.folder / "job.py").write_text(textwrap.dedent(source))
    tracewick("run", "job.py")
    return text_of(tracewick, "job.wick")


@pytest.mark.parametrize(
    ("inner", "named"),
    [
        (
            [
                (f"{LIBRARY}(5): no_grad.<locals>.wrapper", 50, 460),
                (f"{LIBRARY}(9): upload_logs", 51, 451),
                (f"{LIBRARY}(20): write", 52, 440),
            ],
            "400 ms in upload_logs (site-packages/trainer.py:9)",
        ),
        (
            [(f"{LIBRARY}(9): evaluate", 51, 451), ("main.py(3): score", 52, 352)],
            "300 ms in score (main.py:3)",
        ),
        ([("aten::mm", 2, 480)], "478 ms in aten::mm"),
    ],
    ids=["outermost rare call", "the user's own", "innermost usual call"],
)
def test_the_slowest_step_is_explained(tracewick, inner, named):
    each_step = f"{LIBRARY}(1): after_step"
    trace = loop([(each_step, 1, 90), ("aten::mm", 2, 40)], [(each_step, 1, 490), *inner])
    [found] = trace.report(tracewick)["findings"]
    assert found["evidence"].endswith(f"it spent {named}")


def test_a_healthy_loop_gets_an_answer(tracewick):
    assert loop([("aten::mm", 10, 90)], None).report(tracewick)["culprits"] == []
    answer = "A step takes 100 ms, and 80.0% of that goes on operators, above all aten::mm."
    assert answer in text_of(tracewick, "rank0.json")


def test_workers_are_named_by_what_they_do_and_share_a_row(tracewick):
    pytest.importorskip("torch")
    text = record(
        tracewick,
        """
        import time, torch, tracewick
        def decode(): time.sleep(0.2)
        class Images(torch.utils.data.Dataset):
            def __len__(self): return 2
            def __getitem__(self, index):
                decode()
                return torch.ones(1)
        for epoch in range(5):
            for _ in torch.utils.data.DataLoader(
                Images(), num_workers=1, multiprocessing_context="fork"
            ):
                tracewick.step()
        """,
    )
    assert "of loading samples is in decode (" in text
    assert text.count("DataLoader worker") == 1 and "and 4 more: DataLoader workers" in text


def test_workers_that_have_little_to_do_need_no_more_workers(tracewick):
    pytest.importorskip("torch")
    text = record(
        tracewick,
        """
        import time, torch, tracewick
        class Parcel:
            def __reduce__(self): return time.sleep, (0.1,)
        class Parcels(torch.utils.data.Dataset):
            def __len__(self): return 20
            def __getitem__(self, index):
                time.sleep(0.002)
                return Parcel()
        for _ in torch.utils.data.DataLoader(
            Parcels(), None, num_workers=1, multiprocessing_context="fork"
        ):
            tracewick.step()
        """,
    )
    assert "the rest is handing batches over" in text and "more workers" not in text


def test_workers_that_start_for_every_pass(tracewick):
    trace = loop([], None)
    for start in range(0, 600 * MS, 100 * MS):
        trace.host("data_wait", "DataLoader start", start, start + 50 * MS)
        trace.host("data_wait", "DataLoader wait", start + 50 * MS, start + 60 * MS)
    [found] = trace.report(tracewick)["findings"]
    assert "persistent_workers=True" in found["text"]


def test_a_program_that_mostly_imports(tracewick):
    (tracewick.folder / "heavy.py").write_text("import time; time.sleep(2)")
    text = record(tracewick, "import heavy")
    assert "Imports took" in text and "above all heavy (" in text
    assert "data loading" not in text and "operators" not in text


def test_an_idle_event_loop_is_not_the_answer(tracewick):
    trace = GpuTrace(0)
    trace.host("python_function", "/lib/python3.13/selectors.py(4): select", 0, 90 * MS)
    trace.host("python_function", "server.py(2): check_password", 90 * MS, 100 * MS)
    trace.report(tracewick)
    assert "the most time goes on check_password (server.py:2)" in text_of(tracewick, "rank0.json")
