import pytest

PROGRAM = """
    import json, time
    def quick(): pass
    def slow(): time.sleep(0.03)
    def middle():
        for _ in range(50_000): quick()
        slow()
        json.dumps([1])
    def top(): middle()
    top()
"""


def test_min_duration_keeps_the_long_and_counts_the_rest(record):
    trace = record(PROGRAM, "--min-duration", "20ms")
    assert trace.only("slow").callers[-3:] == ["<module>", "top", "middle"]
    assert all(
        item.end - item.start > 19_900_000
        for item in trace.slices
        if item.category == "python_function" and not item.args.get("clipped")
    )
    assert trace.losses["filtered_short"] + trace.calls("quick") >= 50_000
    assert sum(file.stat().st_size for file in trace.folder.iterdir()) < 215_000


def test_max_depth(record):
    trace = record(PROGRAM, "--max-depth", "3")
    assert trace.only("middle").callers == ["<module>", "top"]
    assert trace.calls("slow") == 0
    assert trace.losses["filtered_deep"] > 50_000


@pytest.mark.parametrize("pattern", ["program.py", "./program.py", "program", "prog*.py"])
def test_include_by_file(record, pattern):
    trace = record(PROGRAM, "--include", pattern)
    names = {row["name"] for row in trace.report["functions"]}
    assert names == {"<module>", "top", "middle", "quick", "slow"}
    assert trace.losses["filtered_names"] > 0


def test_exclude_hides_only_what_matches(record):
    trace = record(PROGRAM, "--exclude", "mid*", "--exclude", "json.encoder")
    assert trace.only("slow").parent.name == "top"
    assert trace.only("dumps").parent.name == "top"
    assert trace.calls("JSONEncoder.encode") == 0


def test_a_wrapped_ring_keeps_the_end_and_still_nests(record):
    trace = record(
        """
        import tracewick
        def leaf(): pass
        def last(): pass
        def inner():
            for _ in range(1000): leaf()
        def outer():
            for _ in range(300):
                inner()
                tracewick.step()
            last()
        with tracewick.span("whole"):
            outer()
        """,
        *("--max-size", "256K", "--snapshot-size", "0", "--include", "program.py"),
    )
    # The history of 300 steps takes 430 kB.
    assert sum(file.stat().st_size for file in trace.folder.iterdir()) < 935_000
    assert {tuple(item.callers) for item in trace.named("leaf")} == {("<module>", "outer", "inner")}
    assert trace.only("outer").args["clipped"] and trace.only("whole").args["clipped"]
    assert trace.calls("last") == 1
    # Only the few frames that were open at the cut are in both numbers.
    assert trace.calls("leaf") == 300_000
    kept = len(trace.named("leaf")) + len(trace.named("inner"))
    assert kept + trace.losses["ring_overwritten"] == pytest.approx(300_300, abs=30)
    steps = trace.report["steps"]
    assert [step["step"] for step in steps] == list(range(300))
    assert steps[0]["python_ns"] is None and steps[-1]["python_ns"] is not None


def test_a_stack_too_deep_to_list_is_counted_when_the_ring_wraps(record):
    trace = record(
        """
        import sys
        sys.setrecursionlimit(5000)
        def leaf(): pass
        def dive(levels):
            if levels: return dive(levels - 1)
            for _ in range(100_000): leaf()
        dive(1199)
        """,
        *("--max-size", "128K"),
    )
    assert trace.losses["unknown_frames"] in (201, 202)
    assert len(trace.named("leaf")[-1].callers) == 1201
