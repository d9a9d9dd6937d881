import importlib.metadata
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
TIMEOUT = 4.0  # As in side_by_side.py, where the back end's own time-out is 25 s later.
SLACK = 4.0  # For a loaded machine. The C++ tests hold the guard to one second.
RELEASE = tuple(map(int, importlib.metadata.version("torch").split(".")[:2]))
# There a group cannot start with a long time-out, so only a few jobs can start at once.
IS_OLD = RELEASE < (2, 9)
SHORT_SET = (
    *("recompile", "recompile_stock", "cache_hit", "cache_hit_stock", "ddp", "hang"),
    *("nccl_fudge", "inference", "reduce_scatter_hang", "guard_first", "recording_first"),
)


class Jobs:
    def __init__(self, folder):
        self.folder = folder

    def log(self, name, rank=0):
        return (self.folder / f"{name}.{rank}.log").read_text()

    def __call__(self, name, rank=0):
        if IS_OLD and name not in SHORT_SET:
            pytest.skip("not in the short set, which runs before torch 2.9")
        path = self.folder / f"{name}.{rank}.json"
        assert path.exists(), self.log(name, rank)
        return json.loads(path.read_text())


@pytest.fixture(scope="session")
def jobs(filled_once):
    def run(folder):
        script = Path(__file__).with_name("guarded_jobs.py")
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        command = [sys.executable, script, folder, *(SHORT_SET if IS_OLD else ())]
        subprocess.run(command, env=environment, check=True, timeout=600)

    folder = filled_once("guarded-jobs", run)
    return Jobs(folder)


def assert_outlasts_timeout(result):
    assert result["error"] is None and result["seconds"] > TIMEOUT, result


def assert_fails(result, *parts, after=TIMEOUT):
    assert result["error"] and all(part in result["error"] for part in parts), result
    assert after <= result["seconds"] < after + SLACK, result


@pytest.mark.parametrize(
    "name", ["recompile", "recompile_file_store", "ddp", "fsdp", "recreated", "inference"]
)
def test_a_collective_waits_for_a_rank_that_compiles(jobs, name):
    assert_outlasts_timeout(jobs(name))
    assert jobs(name, 1)["error"] is None
    assert re.search(r"extended: rank 1 has been compiling \S*step", jobs.log(name))


def test_the_same_jobs_fail_without_the_guard(jobs):
    assert_fails(jobs("recompile_stock"), "Timed out waiting 4000ms")
    assert_fails(jobs("cache_hit_stock")["first"], "Timed out waiting 4000ms")


def test_a_hang_fails_on_time_and_names_the_missing_rank(jobs):
    assert_fails(jobs("hang"), "all_reduce #1 of the default group", "Never arrived: rank 2 (")
    assert jobs("hang")["error"] in jobs.log("hang")
    assert jobs("hang", 1)["error"]


@pytest.mark.parametrize(
    "name",
    [
        "ddp_hang",
        "hang_beside_a_busy_group",
        "hang_beside_a_callback",
        "destroyed_during_a_hang",
        "reduce_scatter_hang",
    ],
)
def test_nothing_else_in_the_process_hides_a_hang(jobs, name):
    assert_fails(jobs(name))
    assert "Never arrived: rank 1 (neither compiling" in jobs.log(name)


def test_a_stuck_compiler_fails_at_the_cap(jobs):
    assert_fails(jobs("stuck"), "the cap of 3.0 s", "rank 1 (compiling ", after=TIMEOUT + 3)


def test_each_saving_extends_once_and_is_given_back(jobs):
    assert_outlasts_timeout(jobs("cache_hit")["first"])
    assert_fails(jobs("cache_hit")["second"], "(time-out 4.0 s)")
    # AOTAutograd's 6 s include the 3 s and 2 s of the graphs under it.
    assert re.findall(r"extended by (\S+) s", jobs.log("cache_hit")) == ["3.6", "2.4", "1.2"]


def test_old_nccl_gets_the_fudge_up_to_the_cap_through_torchs_own_extension(jobs):
    assert jobs("nccl_fudge") == ([2, 1] if IS_OLD else [])


def test_absurd_savings_leave_the_timeout(jobs):
    assert_fails(jobs("absurd_savings"))
    assert "impossible saving" in jobs.log("absurd_savings")


def test_every_form_waits_and_every_form_times_out(jobs):
    assert len(jobs("forms_wait")) == len(jobs("forms_hang")) >= 20
    for result in jobs("forms_wait").values():
        assert_outlasts_timeout(result)
    for name, result in jobs("forms_hang").items():
        assert_fails(result, "" if name.startswith("reduce_scatter") else "timed out after")
    assert jobs.log("forms_hang").count("timed out after") == len(jobs("forms_hang"))


def test_unawaited_work_and_point_to_point_are_no_hang(jobs):
    assert jobs("idle_after_forms")["error"] is None and jobs("idle_after_forms")["received"] == 1
    assert jobs.log("idle_after_forms").splitlines() == [
        "tracewick: [rank 0] the guard does not protect point-to-point calls; "
        "torch's time-out applies"
    ]


def test_only_a_compilation_that_holds_up_the_group_pauses_it(jobs):
    assert_outlasts_timeout(jobs("subgroups", 2))
    assert "which holds up a member" in jobs.log("subgroups", 2)
    assert_fails(jobs("outsider_compiles"), "group 1 'pair'", "Never arrived: rank 1 (")


@pytest.mark.parametrize(
    "name", ["staggered", "long_transfer", "slow_callback", "behind_callbacks"]
)
def test_a_long_collective_that_makes_progress_goes_on(jobs, name):
    assert_outlasts_timeout(jobs(name))
    assert jobs.log(name) == ""


def test_a_rank_that_is_killed_or_stopped_while_compiling_ends_the_wait(jobs):
    assert "by peer" in jobs("killed_compiling")["error"]
    stopped = jobs("stopped_compiling")
    assert "when last heard from" in stopped["error"] and "cap" not in stopped["error"]


@pytest.mark.parametrize("name", ["store_killed", "store_stopped"])
def test_without_the_store_a_job_goes_on_and_a_hang_still_fails(jobs, name):
    assert jobs(name)["healthy"]["error"] is None
    assert_fails(jobs(name)["hang"], "The store")


def test_ranks_without_the_guard_are_not_blamed(jobs):
    assert_fails(jobs("hang_partly_guarded"), "Nothing is known of ranks 1-2")
    assert "Never arrived" not in jobs("hang_partly_guarded")["error"]


def test_the_jobs_own_timeouts_stay_its_own(jobs):
    result = jobs("own_timeouts")
    assert_outlasts_timeout(result["longer"])
    assert_fails(result["shorter"], "1000ms", after=1)
    assert result["refused"]["error"] and result["seen"] == TIMEOUT


def test_a_reduce_scatter_with_its_own_timeout_is_left_to_gloo(jobs):
    assert_outlasts_timeout(jobs("own_reduce_scatter"))
    assert "a time-out of its own" in jobs.log("own_reduce_scatter")


@pytest.mark.parametrize("name", ["guard_first", "recording_first"])
def test_the_guard_and_a_recording_both_see_every_collective(jobs, tracewick, name):
    assert_outlasts_timeout(jobs(name))
    rows = tracewick.json("report", jobs.folder / f"{name}0.wick")["collectives"]
    assert sorted((row["kind"], row["calls"]) for row in rows) == [
        (operation, 1) for operation in ("all_reduce", "barrier", "broadcast", "reduce_scatter")
    ]
    assert "Warning" not in jobs.log(name)


def test_quick_collectives_write_nothing_to_the_store(jobs):
    assert jobs("quick") == 0 and jobs.log("quick") == ""


def test_a_forked_child_takes_no_part(jobs):
    assert jobs("forks")["error"] is None and jobs("forks")["child"] == 0
    assert jobs.log("forks") == ""


def test_extensions_outlive_the_ring_and_reach_report_and_export(jobs, tracewick, tmp_path):
    assert_outlasts_timeout(jobs("recorded"))
    trace = jobs.folder / "recorded0.wick"
    report = tracewick.json("report", trace)
    assert any("overwritten" in loss["kind"] for loss in report["losses"])
    tracewick("export", trace, "-o", "out.json")
    logged = re.findall(r"\[rank 0\] (time-out extended.*)", jobs.log("recorded"))
    phases = [row["name"] for row in report["phases"] if not row["name"].endswith(" adapter")]
    assert len(logged) == 2 and phases == logged
    exported = {
        event["name"] for event in json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    }
    assert set(logged) <= exported
    assert "a cache hit saved 1.0 s" in tracewick("report", "--all", trace).stdout


@pytest.mark.skipif("TRACEWICK_SLOW_TESTS" not in os.environ, reason="set TRACEWICK_SLOW_TESTS=1")
@pytest.mark.parametrize("scenario", ["cache", "ddp", "recompile"])
def test_real_inductor_under_torchrun(tracewick, tmp_path_factory, scenario):
    command = [
        *(Path(sys.executable).with_name("torchrun"), "--standalone", "--local-addr=127.0.0.1"),
        *("--nproc-per-node=2", ROOT / "bench/workloads/compile_skew.py", scenario),
        *("--warm-cache", tmp_path_factory.getbasetemp() / "warm-cache"),
    ]
    stock = subprocess.run(command, capture_output=True, text=True)
    assert stock.returncode != 0 and "Timed out waiting 5000ms" in stock.stderr
    guarded = tracewick("run", "--guard-timeouts", "--", *command)
    assert guarded.stdout.count(": ok after") == 2 and "waits beyond 5.0 s" in guarded.stderr
