import os
import sys

import pytest


def names_and_states(trace):
    return [(row["name"], row["state"]) for row in trace.report["processes"]]


def test_fork_gives_each_process_its_own_calls(record):
    trace = record("""
        import os
        def before(): pass
        def work(): pass
        def split():
            before()
            child = os.fork()
            work()
            if child:
                os.waitpid(child, 0)
        split()
    """)
    assert names_and_states(trace) == [("program.py", "exited"), ("fork of program.py", "exited")]
    assert (trace.calls("before"), trace.calls("split"), trace.calls("work")) == (1, 1, 2)
    assert [item.parent.name for item in trace.named("work")] == ["split", "split"]
    assert trace.losses == {}


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(record, method):
    trace = record(f"""
        import multiprocessing
        def work(): pass
        if __name__ == "__main__":
            child = multiprocessing.get_context("{method}").Process(target=work, name="helper")
            child.start()
            child.join()
    """)
    assert trace.calls("work") == 1
    assert ("helper (work)", "exited") in names_and_states(trace)


def test_shell_subprocess_and_exec_share_one_clock(tracewick, write, open_trace):
    write("def third(): pass\nthird()", "third.py")
    write(
        "import os, sys\ndef second(): pass\nsecond()\n"
        "os.execv(sys.executable, [sys.executable, '-m', 'third'])",
        "second.py",
    )
    write("""
        import subprocess, sys
        def first(): subprocess.run([sys.executable, "second.py"], check=True)
        first()
    """)
    write(f"cd / && cd - >/dev/null && {sys.executable} program.py", "job.sh")
    tracewick("run", "--", "sh", "job.sh")
    trace = open_trace("sh.wick")
    assert names_and_states(trace) == [
        (name, "exited") for name in ("program.py", "second.py", "third")
    ]
    first, second, third = (trace.only(name) for name in ("first", "second", "third"))
    assert first.start < second.start < second.end < third.start < third.end < first.end


def test_a_failed_exec_is_not_an_exit(record):
    trace = record(
        """
        import os
        try:
            os.execv("/no/such/program", ["x"])
        except OSError:
            os.kill(os.getpid(), 9)
        """,
        status=-9,
    )
    assert names_and_states(trace) == [("program.py", "died")]


def test_forks_beside_busy_threads_do_not_hang(record):
    trace = record("""
        import os, threading
        def work(): pass
        def churn():
            while not done:
                thread = threading.Thread(target=lambda: exec("(lambda: 0)()"))
                thread.start()
                thread.join()
        done = False
        threading.Thread(target=churn).start()
        for _ in range(40):
            if os.fork() == 0:
                work()
                os._exit(0)
            os.wait()
        done = True
    """)
    assert trace.calls("work") == 40


def test_rank_comes_from_the_environment_and_passes_to_children(record):
    trace = record(
        """
        import subprocess, os, sys
        del os.environ["RANK"]
        subprocess.run([sys.executable, "-c", "pass"])
        """,
        env={**os.environ, "RANK": "5"},
    )
    assert [row["rank"] for row in trace.report["processes"]] == [5, 5]
