"""Which of a shell script's programs is the job, and which only a check or a monitor."""

import os
import sys

import pytest


def test_no_false_alarm_for_a_shell_scripts_probe(tracewick, assert_healthy):
    script = '"$0" -c "import no_such_module"; "$0" -c "import time; time.sleep(2)"'
    tracewick("run", "-o", "job.wick", "--", "sh", "-c", script, sys.executable)
    assert_healthy("job.wick")


HELPED = """
    import subprocess, sys, tracewick
    def crash(): raise ValueError
    for step in range(6):
        if step == 2: subprocess.run(f"{sys.executable} notify.py || true", shell=True)
        if step == 4 and sys.argv[1:]: crash()
        tracewick.step()
"""


@pytest.mark.parametrize("rank", [{}, {"RANK": "0"}], ids=["alone", "rank"])
def test_a_helper_behind_a_shell_is_not_the_job(tracewick, write, verdict, rank):
    write("raise ConnectionError", "notify.py")
    script, variables = write(HELPED), os.environ | rank
    tracewick("run", "-o", "well.wick", script, env=variables)
    report = tracewick.json("report", "well.wick")
    assert not any(row["failure"] for row in report["findings"])
    assert [row["leads_rank"] for row in report["processes"]] == [bool(rank), False]
    tracewick("run", "-o", "crash.wick", script, "crash", env=variables, status=1)
    assert "raised ValueError in crash" in verdict("crash.wick")


def test_a_script_that_tries_again_has_survived(tracewick, write):
    script = write("import sys, tracewick\ntracewick.step()\nassert sys.argv[1] == 'good'")
    for second, is_failure in ("good", False), ("bad", True):
        command = f"{sys.executable} {script} bad || {sys.executable} {script} {second}; true"
        tracewick("run", "-o", f"{second}.wick", "--", "sh", "-c", command)
        findings = tracewick.json("report", f"{second}.wick")["findings"]
        assert [row["failure"] for row in findings] == [is_failure]


TRAINING = """
import sys, time, tracewick
for _ in range(5): time.sleep(0.1), tracewick.step()
assert "crash" not in sys.argv
time.sleep(600 * ("hang" in sys.argv))
"""


@pytest.fixture
def run_script(tracewick, write):
    """Runs a shell script, in which `$1` is Python, and returns the findings."""

    def run_script(text, status):
        write(TRAINING, "train.py")
        write("import sys, time\ntime.sleep(len(sys.argv) - 1)\nsys.exit(2)", "check.py")
        write("import time\ndef poll(): time.sleep(0.05)\nwhile True: poll()", "monitor.py")
        write("raise ConnectionError", "notify.py")
        command = ["sh", write(text, "run.sh"), sys.executable, "hunter2"]
        tracewick("run", "-o", "job.wick", "--", *command, status=status)
        return tracewick.json("report", "job.wick")["findings"]

    return run_script


@pytest.mark.parametrize(
    ("afterwards", "status", "expected"),
    [
        ("exit 7", 7, "run.sh failed: exited with status 7."),
        ("kill $$", -15, "run.sh was stopped: killed by SIGTERM."),
    ],
)
def test_a_script_that_fails_after_its_python(
    run_script, verdict, tracewick, afterwards, status, expected
):
    run_script(f"$1 train.py\n{afterwards}", status)
    line = verdict("job.wick")
    assert line == f"{expected} Its last Python program, train.py, ended well."
    assert tracewick.json("status", "job.wick")["progress"]["failed"]
    tracewick("export", "job.wick", "-o", "exported.json")
    assert verdict("exported.json") == line
    assert "hunter2" not in (tracewick.folder / "exported.json").read_text()


@pytest.mark.parametrize(
    ("afterwards", "status", "expected"),
    [
        ("$1 check.py || true", 0, []),
        ("$1 notify.py || true", 0, ["survived_failure"]),
        ("$1 check.py", 2, ["failure"]),
        ("$1 notify.py || exit 9", 9, ["failure"]),
    ],
)
def test_the_script_decides_whether_a_last_program_matters(
    run_script, afterwards, status, expected
):
    findings = run_script(f"$1 train.py\n{afterwards}", status)
    findings = [row for row in findings if "failure" in row["kind"]]
    assert [row["kind"] for row in findings] == expected
    assert all(afterwards.split()[1] in row["text"] for row in findings)


@pytest.mark.parametrize("afterwards", ["", "|| true; false", "|| true; $1 -c pass; false"])
def test_a_failed_script_is_named_with_the_program_that_may_be_its_cause(
    run_script, verdict, afterwards
):
    run_script(f"$1 train.py; $1 notify.py {afterwards}", 1)
    assert verdict("job.wick").startswith(
        "run.sh failed: exited with status 1. Before that, notify.py raised ConnectionError in"
    )


WATCHED = '$1 monitor.py & sleep 0.5; trap "kill $!" EXIT\n'


@pytest.mark.parametrize(
    ("text", "status", "culprit"),
    [
        (WATCHED + "$1 train.py", 0, None),
        (WATCHED + "$1 -c 'import time; time.sleep(0.2)'", 0, None),
        (WATCHED + "$1 train.py crash", 1, "train.py"),
        (WATCHED + "$1 check.py 1", 2, "check.py"),
        (WATCHED + "$1 train.py; exit 7", 7, "run.sh"),
        ("timeout 1 $1 train.py hang || $1 train.py", 0, None),
        ("timeout 1 $1 monitor.py", 124, "monitor.py"),
        ("$1 train.py; $1 check.py || true; exit 7", 7, "run.sh"),
        ("$1 check.py 1 || true; $1 train.py", 0, None),
        ("$1 train.py; $1 check.py 1 || true", 0, None),
    ],
)
def test_checks_monitors_and_retries_are_not_the_job(run_script, text, status, culprit):
    failures = [row["text"].split()[0] for row in run_script(text, status) if row["failure"]]
    assert failures == ([culprit] if culprit else [])


def test_a_script_that_ignores_the_failure_of_its_only_program(run_script, verdict):
    run_script("$1 notify.py\necho done", 0)
    line = verdict("job.wick")
    assert line.startswith("notify.py failed: raised ConnectionError")
    assert line.endswith("run.sh went on, and exited with status 0.")


def test_a_program_that_ran_out_of_time(tracewick, write, verdict, run_script):
    run_script("timeout 2 $1 train.py hang", 124)
    assert verdict("job.wick").endswith("Then run.sh exited with status 124.")
    command = ["timeout", "2", sys.executable, "train.py", "hang"]
    tracewick("run", "-o", "direct.wick", "--", *command, status=124)
    line = verdict("direct.wick")
    assert line.startswith("train.py died in") and line.endswith("since its time was up.")


def test_the_last_of_several_failed_attempts_ended_the_job(run_script, write, verdict):
    write(TRAINING + "raise {'a': KeyError, 'b': OSError}[sys.argv[1]]", "flaky.py")
    run_script("$1 flaky.py a || $1 flaky.py a || $1 flaky.py b", 1)
    line = verdict("job.wick")
    assert line.startswith("flaky.py failed: raised OSError") and "2 other runs failed too" in line


def test_a_script_that_fails_apart_from_its_only_program(run_script, verdict):
    run_script("$1 notify.py || true; exit 7", 7)
    assert verdict("job.wick").startswith("run.sh failed: exited with status 7. Before that,")


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("$1 notify.py || true; $1 early.py", "early.py failed: raised KeyError"),
        ("$1 -c 'import time; time.sleep(1)'; $1 early.py; $1 notify.py; false", "run.sh failed"),
        ("$1 train.py crash; $1 early.py; $1 train.py; false", "run.sh failed"),
    ],
)
def test_no_program_hides_the_exception_of_another(run_script, write, verdict, text, start):
    write("raise KeyError", "early.py")
    run_script(text, 1)
    line = verdict("job.wick")
    other = "AssertionError" if "crash" in text else "ConnectionError"
    assert line.startswith(start) and "KeyError" in line and other in line
