"""What holds for every report and every diff, whatever the trace.

Each rule follows from what a figure means, not from how it is worked out. The `tracewick` fixture
checks them all on each report or diff that a test makes, and so do `report_of` and `diff_of`.
"""

import itertools
import statistics
from collections import Counter, defaultdict

from tracewick import _core
from tracewick.report import documents
from tracewick.report.findings import with_findings


def _columns(names):
    return tuple(f"{name}_ns" for name in names.split())


STEP_PARTS = _columns("data operator sync collective gc compile python tracing")
START_UP_PARTS = _columns("import compile warm_up other")
COMPILE_PARTS = _columns(
    "dynamo guards aot_autograd inductor build autotune cache_load backward cuda_graph"
)
IDLE_CAUSES = _columns("idle_host idle_sync idle_launch idle_queued idle_unknown")
BUSY_PARTS = _columns("compute exposed_comm exposed_copy")
PATH_PARTS = _columns("compute comm copy launch queued sync unknown python operator data gc")
STATES = _columns(
    "computing blocked gil other_processes own_threads throttled stopped page_fault unknown"
)
COST_PARTS = _columns("python tiny_operator operator blocked gil off_cpu")
NAME_TABLES = ("functions", "operators", "kernels", "others")
# Points in time and differences. Every other time is a length.
MAY_BE_NEGATIVE = _columns(
    "start longest_start slowest_start peak_at offset change name_change unexplained"
)
LOSES_EVENTS = (
    "ring_overwritten",
    "operators_sampled",
    "paused",
    "processes_retired",
    "processes_dropped",
)
MOST_WARM_UP_STEPS = 3
# Starts are moved to the job's clock, while lengths stay on their own, which may drift this much.
MOST_DRIFT = 0.001


def report_of(*paths):
    """What `report --json` prints, without the cost of starting the command."""
    tables = _core.report(list(map(str, paths)), _core.Progress())
    return check_report(with_findings(tables))


def diff_of(before, after, limit=None):
    """What `diff --json` prints. A `limit` of 0.05 is `--fail-above 5%`."""
    tables = _core.diff([str(before)], [str(after)], _core.Progress())
    return check_diff(documents.of_diff(tables, limit))


def check_report(report):
    _no_negative_time(report)
    _rows_belong_to_processes(report)
    _parts_sum_to_their_whole(report)
    _times_fit_in_what_holds_them(report)
    _steps_follow_each_other(report)
    _a_step_has_one_window(report)
    _loops_sum_up_their_steps(report)
    _history_covers_each_step_once(report)
    _waits_fit_in_their_steps(report)
    _findings_are_ranked_and_bounded(report)
    _no_moment_of_a_loop_is_claimed_twice(report)
    return report


def check_diff(diff):
    summary = diff["summary"]
    names = [row for table in NAME_TABLES for row in diff[table]]
    _no_negative_time({**diff, "summary": [summary]})
    for row in (summary, *names, *diff["parts"]):
        assert row["change_ns"] == row["after_ns"] - row["before_ns"], row
    for row in (summary, *names):
        if row["changed"]:
            assert abs(row["change_ns"]) >= max(1, row["noise_ns"] or 0), row
    explained = sum(row["change_ns"] for row in names if not row["background"])
    assert explained + summary["unexplained_ns"] == summary["change_ns"], summary
    # The split of a step whose events are gone is unknown, and each part is rounded.
    if diff["parts"] and not any(row["kind"] in LOSES_EVENTS for row in diff["losses"]):
        for key in ("before_ns", "after_ns"):
            whole = _total(diff["parts"], key)
            assert abs(whole - summary[key]) <= len(diff["parts"]), (summary, diff["parts"])
    return diff


def _total(rows, key):
    return sum(row[key] for row in rows)


def _has_lost(report, kind):
    return any(row["kind"] == kind for row in report["losses"])


def _tables(document):
    return ((name, rows) for name, rows in document.items() if isinstance(rows, list) and rows)


def _by_process(rows):
    groups = defaultdict(list)
    for row in rows:
        groups[row["process"]].append(row)
    return groups


def _lives(report):
    return {row["process"]: row["duration_ns"] for row in report["processes"]}


def _no_negative_time(document):
    for name, rows in _tables(document):
        for key in rows[0]:
            if key.endswith("_ns") and key not in MAY_BE_NEGATIVE:
                assert not [row for row in rows if (row[key] or 0) < 0], (name, key)


def _rows_belong_to_processes(report):
    owners = {row["process"]: (row["pid"], row["rank"]) for row in report["processes"]}
    assert len(owners) == len(report["processes"]), report["processes"]
    for name, rows in _tables(report):
        if "pid" in rows[0]:
            for row in rows:
                assert owners.get(row["process"]) == (row["pid"], row["rank"]), (name, row)
    for row in report["gpu_idle"]:
        assert owners.get(row["longest_process"]) == (row["longest_pid"], row["longest_rank"]), row
    for row in report.get("findings", ()):
        if row["process"] is not None:
            _, rank = owners[row["process"]]
            assert row["rank"] == rank, row


def _parts_sum_to_their_whole(report):
    threadless = {row["process"] for row in report["loops"] if row["changes_thread"]}
    for row in report["steps"]:
        is_unknown = row["events"] == "gone" or row["process"] in threadless
        assert {row[part] is None for part in STEP_PARTS} == {is_unknown}, row
    devices = report["gpu"] + report["gpu_steps"]
    for rows, parts, whole in (
        (
            [row for row in report["steps"] if row["python_ns"] is not None],
            STEP_PARTS,
            "duration_ns",
        ),
        (report["time_split"], STEP_PARTS, "duration_ns"),
        ([row for row in report["history"] if row["split_ns"]], STEP_PARTS, "split_ns"),
        (report["start_up"], START_UP_PARTS, "duration_ns"),
        (report["compilations"], COMPILE_PARTS, "total_ns"),
        (report["critical_path"], PATH_PARTS, "duration_ns"),
        (devices, ("busy_ns", "idle_ns"), "span_ns"),
        (devices, BUSY_PARTS, "busy_ns"),
        (devices, IDLE_CAUSES, "idle_ns"),
    ):
        for row in rows:
            assert sum(row[part] for part in parts) == row[whole], (whole, row)
    for table, key, other_table, other_key in (
        ("gpu_idle", "total_ns", "gpu", "idle_ns"),
        ("critical_path_names", "total_ns", "critical_path", "duration_ns"),
        ("kernel_classes", "total_ns", "kernels", "total_ns"),
        ("kernel_classes", "calls", "kernels", "calls"),
    ):
        assert _total(report[table], key) == _total(report[other_table], other_key), (table, key)
    if not _has_lost(report, "gpu_overwritten"):
        assert _total(report["kernels"], "calls") == _total(report["gpu"], "kernels")


def _times_fit_in_what_holds_them(report):
    for tables, smallest_first in (
        ("functions operators", "self_in_steps self total"),
        ("gpu gpu_steps", "exposed_comm comm busy"),
        ("gpu gpu_steps", "exposed_copy copy busy"),
        ("gpu_idle", "longest total"),
        ("gpu_modules", "self_gpu gpu"),
        ("kernels kernel_classes", "p50 p95 max total"),
        ("culprits", "duration whole"),
        ("phases", "compile duration"),
        ("collectives", "wait total"),
        ("stragglers", "delay total"),
        ("gaps", "total recording"),
        ("history", "min max duration"),
        ("history", "typical max"),
        ("history", "idle python split duration"),
        ("history", "gpu_comm gpu_busy duration"),
        ("history_names", "self total"),
        ("loops", "slowest slowest_duration"),
    ):
        keys = _columns(smallest_first)
        for table in tables.split():
            for row in report[table]:
                times = [row[key] for key in keys if row[key] is not None]
                assert times == sorted(times), (table, keys, row)
    lives = _lives(report)
    for table, key in (
        ("time_split", "duration_ns"),
        ("open_calls", "duration_ns"),
        ("compile_totals", "total_ns"),
        ("imports", "duration_ns"),
        ("critical_path", "duration_ns"),
        ("gpu", "span_ns"),
    ):
        for row in report[table]:
            assert row[key] <= lives[row["process"]], (table, row)
    # One that is still open has lasted until the job's end, or until now.
    exited = {row["process"] for row in report["processes"] if row["state"] == "exited"}
    for row in report["open_collectives"]:
        assert row["process"] not in exited or row["duration_ns"] <= lives[row["process"]], row
    in_steps = _total(report["functions"] + report["operators"], "self_in_steps_ns")
    assert report["steps"] or in_steps == 0, in_steps


def _steps_follow_each_other(report):
    lives = _lives(report)
    for process, steps in _by_process(report["steps"]).items():
        assert _total(steps, "duration_ns") <= lives[process], process
        for one, following in itertools.pairwise(steps):
            drift = MOST_DRIFT * one["duration_ns"] + 1 if report["clocks"] else 0
            assert one["duration_ns"] - drift <= following["start_ns"] - one["start_ns"], one
        for at, step in enumerate(steps):
            assert step["warm_up"] == (step["kind"] != "steady"), step
            assert step["kind"] != "warm_up" or at < MOST_WARM_UP_STEPS, step
            assert step["kind"] != "steady" or not step["compile_ns"], step
            assert step["kind"] == "steady" or not step["slow"], step


def _a_step_has_one_window(report):
    def window(row, length="duration_ns"):
        return row["process"], row["step"], row["warm_up"], row["start_ns"], row[length]

    windows = set(map(window, report["steps"]))
    for table, length in (("gpu_steps", "span_ns"), ("critical_path", "duration_ns")):
        for row in report[table]:
            assert row["step"] is None or window(row, length) in windows, (table, row)


def _history_covers_each_step_once(report):
    histories = _by_process(report["history"])
    for loop in report["loops"]:
        assert _total(histories[loop["process"]], "steps") == loop["steps"], loop
    for rows in histories.values():
        for one, following in itertools.pairwise(rows):
            assert one["start_ns"] <= following["start_ns"], one
            assert (
                not one["steps"]
                or one["first_step"] != following["first_step"]
                or one["steps"] == 1
            )
    if _has_lost(report, "milestones_overwritten"):
        return
    for process, steps in _by_process(report["steps"]).items():
        rest = iter(steps)
        for row in histories[process]:
            own = list(itertools.islice(rest, row["steps"]))
            assert row["first_step"] == own[0]["step"], row
            assert row["duration_ns"] == _total(own, "duration_ns"), row
            assert row["max_ns"] == max(step["duration_ns"] for step in own), row
            is_whole = all(
                step["events"] == "whole" and step["data_ns"] is not None for step in own
            )
            if is_whole and not _has_lost(report, "collectives_overwritten"):
                assert [row[part] for part in STEP_PARTS] == [
                    _total(own, part) for part in STEP_PARTS
                ]


def _loops_sum_up_their_steps(report):
    if _has_lost(report, "milestones_overwritten"):
        return
    by_process = _by_process(report["steps"])
    assert Counter(row["process"] for row in report["loops"]) == Counter(list(by_process))
    for loop in report["loops"]:
        steps = by_process[loop["process"]]
        steady = [row["duration_ns"] for row in steps if row["kind"] == "steady"]
        steady = steady or [row["duration_ns"] for row in steps]
        counted = [row["duration_ns"] for row in steps if row["kind"] != "warm_up"]
        assert loop["steps"] == len(steps), loop
        assert abs(loop["median_ns"] - statistics.median(steady)) <= 1, loop
        assert loop["slowest_ns"] <= max(steady), loop
        if counted:
            assert abs(loop["mean_ns"] * len(counted) - sum(counted)) <= len(counted), loop
        else:
            assert loop["mean_ns"] is None, loop


def _waits_fit_in_their_steps(report):
    lengths = {(process, None): life for process, life in _lives(report).items()}
    for row in report["steps"]:
        key = row["process"], row["step"]
        lengths[key] = max(lengths.get(key, 0), row["duration_ns"])
    for row in report["idle_steps"]:
        assert row["idle_ns"] <= lengths[row["process"], row["step"]], row
    for row in report["culprits"]:
        # The other kinds add up the time of all threads.
        if row["kind"] in ("slowest_step", "imports"):
            assert row["whole_ns"] <= lengths[row["process"], row["step"]], row
    for row in report["rank_waits"]:
        assert row["wait_ns"] + row["transfer_ns"] <= lengths[row["process"], row["step"]], row
    longest_life = max(_lives(report).values(), default=0)
    for row in report["stragglers"]:
        assert row["late_rounds"] <= row["rounds"] and row["total_ns"] <= longest_life, row
        if row["per"] == "step":
            assert row["delay_ns"] <= max(step["duration_ns"] for step in report["steps"]), row
    for row in report["collectives"]:
        assert row["measured"] <= row["calls"], row
    for row in report["groups"]:
        assert max(row["unmatched"], row["untimed"], row["failed"]) <= row["calls"], row


def _findings_are_ranked_and_bounded(report):
    findings, lives = report.get("findings", ()), _lives(report)
    # Growing memory has no time at stake, and a place of its own in the order.
    timed = (row for row in findings if row["kind"] != "memory_growth")
    order = [(not row["failure"], -row["at_stake_ns"]) for row in timed]
    assert order == sorted(order), findings
    for row in findings:
        if row["function"] and not row["failure"]:
            assert row["file"].rpartition("/")[2] in row["text"] + row["evidence"], row
        # What a straggler costs is time of the ranks that wait for it.
        is_own = row["process"] is not None and row["kind"] != "straggler"
        assert row["at_stake_ns"] <= (lives[row["process"]] if is_own else max(lives.values())), row
    if any(row["ends_job"] for row in report["first_failure"]) and "findings" in report:
        assert findings[0]["failure"], findings


def _no_moment_of_a_loop_is_claimed_twice(report):
    for row in report["loop_states"]:
        assert sum(row[key] for key in STATES) == row["duration_ns"], row
    for rows in _by_process(report["loop_costs"]).values():
        assert _total(rows, "total_ns") <= rows[0]["loop_ns"] + len(rows), rows
        for row in rows:
            assert sum(row[key] for key in COST_PARTS) == row["total_ns"], row
