"""`metrics --textfile`: the file, and when its loop ends."""

import os
import shutil
import signal
import time

import pytest
from scraping import OBEDIENT, PATIENCE_SECONDS, Scrape, eventually


@pytest.fixture
def version(tmp_path):
    """Waits for a version of job.prom that fits."""

    def version(fits):
        def probe():
            file = tmp_path / "job.prom"
            return file.exists() and fits(figures := Scrape(file.read_text())) and figures

        return eventually(probe)

    return version


def test_from_before_the_job_until_after_it(start, keep, version, tracewick, tmp_path):
    writer = keep(umask=0o077)
    waiting = version(lambda figures: figures("trace_readable") == 0)
    assert waiting.names == {"updated_timestamp_seconds", "trace_readable"}
    start(OBEDIENT)
    version(lambda figures: figures("steps_total"))
    file = tmp_path / "job.prom"
    assert file.stat().st_mode & 0o777 == 0o644
    with file.open() as opened:
        text = opened.read()
        version(lambda figures: figures.text != text)
        opened.seek(0)
        assert opened.read() == text

    second = tracewick("metrics", "other.wick", "--textfile", "job.prom", status=1)
    assert "another `tracewick metrics` keeps it current" in second.stderr

    (tmp_path / "hang").touch()
    (tmp_path / "end").touch()
    said = writer.communicate(timeout=PATIENCE_SECONDS)[1]
    assert writer.returncode == 0 and said.count("No such file") == 1
    last = Scrape(file.read_text())
    assert (last("job_running"), last("job_failed"), last("stalled_seconds")) == (0, 0, 0)
    assert not list(tmp_path.glob(".tracewick-*"))

    assert keep().wait(PATIENCE_SECONDS) == 0
    assert file.read_text() != last.text


def test_a_termination_still_records_how_the_job_ended(start, spawn, scrape, version, tracewick):
    job = start(OBEDIENT)
    ((labels, _),) = scrape().all("process_info")
    arguments = "metrics", "job.wick", "--textfile", "job.prom", "--interval", "60min"
    writer = spawn(tracewick.executable, *arguments)
    version(lambda figures: figures("job_running"))
    os.kill(int(labels["pid"]), signal.SIGKILL)
    job.wait()
    writer.terminate()
    assert writer.wait(PATIENCE_SECONDS) == 0
    assert version(bool)("job_failed") == 1


def test_a_trace_that_is_pruned_and_then_removed(start, keep, version, tracewick, tmp_path):
    source = """
        import os, time

        while not os.path.exists("rest"):
            if os.fork() == 0:
                os._exit(0)
            os.wait()
        time.sleep(600)
    """
    start(source, "--max-size", "128K")
    writer = keep()
    version(lambda figures: figures("job_running"))

    def has_been_pruned():
        figures = version(bool)
        assert (figures("job_running"), figures("job_failed")) == (1, 0)
        assert len(figures.all("process_info")) == 1
        losses = tracewick.json("status", "job.wick")["losses"]
        return {"processes_retired", "processes_dropped"} & {row["kind"] for row in losses}

    eventually(has_been_pruned)
    (tmp_path / "rest").touch()
    now = time.time()
    version(lambda figures: figures("updated_timestamp_seconds") > now)
    has_been_pruned()
    (tmp_path / "job.wick").rename(tmp_path / "moved")
    assert writer.wait(PATIENCE_SECONDS) == 1
    assert version(bool)("trace_readable") == 0


def test_it_outlasts_a_folder_that_cannot_be_written(keep, tmp_path):
    (tmp_path / "folder").mkdir()
    writer = keep(file="folder/job.prom")
    eventually((tmp_path / "folder/job.prom").exists)
    (tmp_path / "folder").rename(tmp_path / "moved")
    assert any("cannot be written" in line for line in writer.stderr)
    shutil.copytree(tmp_path / "moved", tmp_path / "copy")
    (tmp_path / "copy").rename(tmp_path / "folder")
    first = (tmp_path / "moved/job.prom").read_text()
    eventually(lambda: (tmp_path / "folder/job.prom").read_text() != first)


def test_it_replaces_nothing_else(spawn, version, tracewick, tmp_path):
    foreign = "# HELP up Another exporter's.\nup 1\n"
    (tmp_path / "other.prom").write_text(foreign)
    (tmp_path / "link.prom").symlink_to("other.prom")
    os.mkfifo(tmp_path / "pipe.prom")
    for name, cause in {
        "other.prom": "does not hold metrics that tracewick wrote",
        "link.prom": "does not hold metrics that tracewick wrote",
        "pipe.prom": "is not a file",
        "absent/job.prom": "cannot be written",
    }.items():
        assert cause in tracewick("metrics", "job.wick", "--textfile", name, status=1).stderr
    assert (tmp_path / "other.prom").read_text() == foreign

    # Nor one that takes the place of its own.
    arguments = "metrics", "job.wick", "--textfile", "job.prom", "--interval", "60min"
    writer = spawn(tracewick.executable, *arguments)
    version(bool)
    (tmp_path / "other.prom").rename(tmp_path / "job.prom")
    writer.terminate()
    assert writer.wait(PATIENCE_SECONDS) == 1
    assert (tmp_path / "job.prom").read_text() == foreign


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([], 1, "No such file"),
        (["--interval", "1s"], 2, "needs --textfile"),
        (["--textfile", "job.txt"], 2, "ends in .prom"),
        (["--textfile", "job.prom", "--interval", "0"], 2, "shorter than 10ms"),
    ],
)
def test_mistakes(tracewick, arguments, status, cause):
    result = tracewick("metrics", "job.wick", *arguments, status=status)
    assert cause in result.stderr and not result.stdout
