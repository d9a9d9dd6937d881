"""A budget switches the capture off for most steps, and the figures come from the others."""

import json

import pytest

MS = 1e6
# Each step launches 100 kernels at once. The host runs ahead until it is 30 ms in front.
JOB = """
    free = gpu.now()
    def launch_all():
        global free
        for _ in range(100):
            now = gpu.now()
            start = max(free, now + 5 * US)
            free = start + {kernel_us} * US
            gpu.submit("LaunchKernel", now, now + 1, [work("gemm", start, free)])
    for step in range(600):
        launch_all()
        time.sleep(max({pause_ms} / 1e3, (free - gpu.now()) / 1e9 - 0.03))
        tracewick.step()
"""
VENDORS = ("cupti13", "roctracer", "rocprofiler")


def steady(rows):
    return [row for row in rows if not row["warm_up"]]


@pytest.mark.parametrize("name", VENDORS)
def test_a_busy_gpu_is_not_taken_for_idle_between_the_recorded_steps(play, name):
    trace = play(name, JOB.format(kernel_us=100, pause_ms=0), "", "--budget", "1%")
    report = trace.report
    assert "gpu_sampled" in trace.losses and 0 < report["kernels"][0]["calls"] < 30_000
    steps = steady(report["gpu_steps"])
    assert steps and {row["kernels"] for row in steps} == {100}
    assert sum(row["busy_ns"] for row in steps) > 0.85 * sum(row["span_ns"] for row in steps)
    assert report["gpu"][0]["busy_ns"] > 0.8 * report["gpu"][0]["span_ns"]
    (loop,) = report["loops"]
    assert loop["steps"] == 600 and loop["median_ns"] == pytest.approx(10 * MS, rel=0.1)
    busy = sum(row["gpu_busy_ns"] for row in report["history"])
    assert busy == pytest.approx(600 * 10 * MS, rel=0.1)
    assert "host_bound" not in {row["kind"] for row in report["findings"]}


def test_steps_for_which_the_capture_came_on_too_late_are_not_counted(play, tracewick):
    """A kernel from before may be reported then, but no launch is."""
    trace = play("roctracer", JOB.format(kernel_us=100, pause_ms=0), "", "--budget", "1%")
    tracewick("export", trace.folder, "-o", "late.json")
    file = tracewick.folder / "late.json"
    exported = json.loads(file.read_text())
    events = exported["traceEvents"]
    launches = {e["args"]["correlation"]: e for e in events if e.get("name") == "hipLaunchKernel"}
    *_, first, following = sorted(link for link in launches if link - 1 not in launches)
    missed = [e for e in events if first <= e.get("args", {}).get("correlation", 0) < following]
    kernel = next(event for event in missed if event["name"] == "gemm")
    gone = set(map(id, missed))
    exported["traceEvents"] = [event for event in events if id(event) not in gone]
    exported["traceEvents"].append({**kernel, "ts": launches[first]["ts"]})
    file.write_text(json.dumps(exported))
    assert {row["kernels"] for row in tracewick.json("report", file)["gpu_steps"]} == {100}


def test_an_idle_gpus_stake_is_that_of_all_steps(play):
    trace = play("cupti13", JOB.format(kernel_us=10, pause_ms=8), "", "--budget", "1%")
    (loop,) = trace.report["loops"]
    (found,) = (row for row in trace.report["findings"] if row["kind"] == "host_bound")
    assert len(trace.report["gpu_steps"]) < 300
    assert found["at_stake_ns"] == pytest.approx(599 * (loop["mean_ns"] - MS), rel=0.25)
