"""Who waits for whom on real Gloo, where a call may be asynchronous and nobody waiting for it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from invariants import report_of
from rows import pick


@pytest.fixture(scope="module")
def jobs(filled_once):
    def run(folder):
        program = Path(__file__).with_name("gloo_waits.py")
        launcher = [sys.executable, "-m", "tracewick", "run", "-o", "all.wick"]
        for job in subprocess.check_output([sys.executable, program], text=True).split():
            (folder / job).mkdir()
            subprocess.run([*launcher, program, job], cwd=folder / job, check=False, timeout=280)

    pytest.importorskip("torch")
    return filled_once("gloo_waits", run)


@pytest.fixture
def seen(jobs):
    """What `status --json` and the text said while the job hung."""
    return lambda job: (
        json.loads((jobs / job / "status.json").read_text()),
        " ".join((jobs / job / "status.txt").read_text().split()),
    )


def test_a_rank_is_not_excused_by_calls_that_it_does_not_wait_for(seen):
    status, text = seen("stuck_after_async_calls")
    assert status["suspect_ranks"] == [1]
    assert {call["kind"] for wait in status["waits"] for call in wait["waiting"]} == {"barrier"}
    assert "for rank 1, which is in stuck" in text


def test_a_receive_that_was_posted_ahead_is_no_hang(seen):
    status, _ = seen("receive_posted_ahead")
    waiting = [call for wait in status["waits"] for call in wait["waiting"]]
    assert pick(waiting, "rank", "kind") == [(0, "barrier"), (1, "barrier")]
    assert status["suspect_ranks"] == [2]


def test_ranks_that_got_past_a_gather_wait_in_the_next_call(seen):
    status, text = seen("past_a_gather")
    calls = {call["rank"]: call["kind"] for wait in status["waits"] for call in wait["waiting"]}
    assert calls == {0: "gather", 1: "all_reduce"} and len(status["waits"]) == 2
    assert status["suspect_ranks"] == [2] and "ranks 0-1 have waited" not in text


def test_a_cycle_is_called_a_deadlock(seen):
    status, text = seen("cycle")
    assert status["suspect_ranks"] == []
    assert "ranks 0-1 are deadlocked" in text
    assert "recv from rank 0" in text and "recv from rank 1" in text


def test_a_rank_that_polls_passes_the_blame_on(seen):
    assert seen("polled_chain")[0]["suspect_ranks"] == [2]


def test_waits_beside_a_loop_that_goes_on_are_no_hang(seen, jobs):
    status, text = seen("healthy")
    assert "recv" not in {call["kind"] for wait in status["waits"] for call in wait["waiting"]}
    assert "That is no hang" in text
    assert ("hang",) not in pick(report_of(jobs / "healthy/all.wick")["findings"], "kind")


def test_a_hang_stays_the_answer_when_the_launcher_gives_up(tracewick, jobs):
    status = tracewick("status", jobs / "past_a_gather/all.wick").stdout
    assert status.splitlines()[2].startswith("rank 2 never issued")
    first = report_of(jobs / "past_a_gather/all.wick")["findings"][0]
    assert first["kind"] == "hang" and first["text"].startswith("Rank 2 never issued")


@pytest.mark.parametrize(
    ("job", "suspects"), [("stuck_beside_a_listener", [2]), ("pause_beside_listeners", [])]
)
def test_a_listening_thread_neither_excuses_nor_accuses(seen, job, suspects):
    status, text = seen(job)
    assert status["suspect_ranks"] == suspects and "deadlocked" not in text
