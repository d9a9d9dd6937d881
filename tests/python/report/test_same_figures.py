"""One loop gives the same figures, however it reaches the report. The examples are seeded."""

import pytest
from gpu_trace import US
from hypothesis import given, settings
from hypothesis import strategies as st
from invariants import report_of
from played_jobs import CALL, Player, Training
from rows import pick
from seeded import seeded

STEPS = 5
lengths = st.sampled_from([30, 400, 2_000, 9_000])
bodies = st.lists(
    st.tuples(st.sampled_from(["kernel", "kernel", "python", "operator", "load"]), lengths)
    | st.tuples(st.sampled_from(["item", "Free", "DeviceSynchronize"]), st.none()),
    max_size=7,
)


def play(body, vendor):
    player = Player(vendor)
    for step in range(STEPS):
        start = player.now
        for action, length in [("kernel", 100), *body]:
            if action == "item":
                player.item()
            elif action == "load":
                player.load(length)
            elif length is None:
                player.wait(action)
            else:
                getattr(player, action)(f"some_{action}", length)
        if step == STEPS - 1:
            player.wait()
        player.end_step(step, start)
    return player


@seeded
@given(bodies)
def test_cuda_and_rocm_give_the_same_figures(tmp_path, body):
    reports = []
    for vendor in ("cuda", "rocm"):
        player = play(body, vendor)
        reports.append(report := report_of(player.write(tmp_path / f"{vendor}.json")))
        assert sum(row["sync_ns"] for row in report["steps"]) == player.waited_for_gpu * US
        assert pick(report["gpu"], "compute_ns") == [(player.computed * US,)]
    cuda, rocm = reports
    # They differ in one call for each `item`, which CUDA makes before it waits.
    slack = 2 * CALL * US * STEPS * body.count(("item", None))
    for table in ("steps", "loops", "time_split", "gpu", "gpu_steps", "critical_path"):
        for ours, theirs in zip(cuda[table], rocm[table], strict=True):
            times = [key for key in ours if key.endswith("_ns") and "delay" not in key]
            expected = pytest.approx({key: ours[key] for key in times}, abs=slack)
            assert {key: theirs[key] for key in times} == expected, table
    assert cuda["kernels"] == rocm["kernels"]
    assert sorted(pick(cuda["findings"], "kind")) == sorted(pick(rocm["findings"], "kind"))


loops = st.builds(
    Training,
    steps=st.integers(1, 8),
    work=lengths,
    loading=st.sampled_from([0, 5_000]),
    on_gpu=st.booleans(),
)


@settings(seeded, max_examples=40)
@given(st.lists(loops, min_size=2, max_size=3), st.booleans())
def test_processes_with_one_pid_stay_apart(tmp_path, jobs, have_ranks):
    """Each is reported among the others just as it is alone."""
    paths = [
        job.play().write(tmp_path / f"{at}.json", at if have_ranks else None, len(jobs), at)
        for at, job in enumerate(jobs)
    ]
    together = report_of(*paths)
    in_order = sorted(together["processes"], key=lambda row: row["start_ns"])
    for path, job, process in zip(paths, jobs, in_order, strict=True):
        alone = report_of(path)
        assert (process["pid"], len(alone["steps"])) == (100, job.steps)
        for table in ("steps", "loops", "time_split", "gpu", "gpu_steps", "critical_path"):
            own = [row for row in together[table] if row["process"] == process["process"]]
            assert own == [row | {"process": process["process"]} for row in alone[table]]
