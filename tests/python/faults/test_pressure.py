"""Very many threads, processes and names, little memory, and a clock that jumps."""

import sysconfig

import pytest

MEGABYTE = 1 << 20
needs_the_usual_allocator = pytest.mark.skipif(
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    reason="free-threaded Python reserves gigabytes, and never frees a code object's file name",
)
MEASURE = """
        def kilobytes(field):
            with open("/proc/self/status") as status:
                return next(int(line.split()[1]) for line in status if line.startswith(field))
"""


def test_short_threads_share_chunks_and_leave_no_memory_behind(unharmed, size):
    threads = size(2000, 10_000)
    run = unharmed(f"""
        import threading
        {MEASURE}
        def work(): pass
        before = kilobytes("RssAnon")
        for _ in range({threads} // 10):
            batch = [threading.Thread(target=work) for _ in range(10)]
            for thread in batch: thread.start()
            for thread in batch: thread.join()
        print(kilobytes("RssAnon") - before < 4000)
    """)
    assert (run.stdout, run.calls("work"), run.losses) == ("True\n", threads, {})
    assert sum(file.stat().st_size for file in run.folder.iterdir()) < 2000 * threads


def test_short_processes(unharmed, size):
    rounds = size(3, 100)
    run = unharmed(f"""
        import os, subprocess, sys
        def work(): pass
        for number in range({rounds}):
            child = subprocess.Popen([sys.executable, "-c", "def work(): pass\\nwork()"])
            forks = [os.fork() or work() or os._exit(number) for _ in range(9)]
            print(child.wait(), [os.waitpid(fork, 0)[1] for fork in forks], flush=True)
    """)
    assert run.calls("work") == 10 * rounds
    assert set(run.states) == {"exited"}
    assert set(run.losses) <= {"processes_retired"}


@needs_the_usual_allocator
def test_generated_functions_take_bounded_memory(unharmed, size):
    functions = size(50_000, 1_000_000)
    run = unharmed(f"""
        import sys
        {MEASURE}
        def model(): pass
        code, before = model.__code__, kilobytes("RssAnon")
        for number in range({functions}):
            eval(code.replace(co_filename=f"<generated {{number}}>"))
        print(kilobytes("RssAnon") - before, file=sys.stderr)
    """)
    grown = 1024 * int(run.stderr.split()[0])
    print(f"grew by {grown / MEGABYTE:.0f} MiB; {run.losses}")
    assert grown < min(250 * functions, 135 * MEGABYTE)
    unnamed = sum(row["calls"] for row in run.report["annotations"] if row["name"] == "(unnamed)")
    assert run.calls("model") + unnamed >= functions
    assert run.calls("model") + run.losses.get("names_dropped", 0) >= functions


@needs_the_usual_allocator
def test_an_address_space_limit_is_left_to_the_job(unharmed, writes):
    """It makes enough names and events to fill all that it has, and then wants most of it."""
    run = unharmed(f"""
        import resource
        {MEASURE}
        def tick(): pass
        limit = 1024 * kilobytes("VmSize") + 48 * {MEGABYTE}
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        for number in range(3000):
            eval(tick.__code__.replace(co_filename=f"{{number:10000}}"))
        for _ in range(3_000_000): tick()
        print(len(bytes(30 * {MEGABYTE})))
    """)
    assert {"names_dropped", "growth_stopped"} <= set(run.losses)


def test_a_job_that_runs_out_of_memory_and_recovers(unharmed):
    run = unharmed(f"""
        import ctypes, resource
        {MEASURE}
        libc = ctypes.CDLL(None)
        malloc, free = libc.malloc, libc.free
        malloc.restype = ctypes.c_void_p
        def tick(): pass
        def descend(depth): return tick() if depth == 0 else descend(depth - 1)
        descend(1)
        spare = [[bytes(size) for _ in range(2000)][::2] for size in range(1, 400, 16)]
        ballast = bytearray(8 * {MEGABYTE})
        limit = 1024 * kilobytes("VmSize")
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        for size in (4096, 1024, *range(1016, 0, -16)):
            while malloc(size): pass
        try:
            descend(80)
        except MemoryError:
            pass
        del ballast
        for _ in range(1000): tick()
        print("recovered")
    """)
    assert run.losses["recording_failed"] == 1
    assert run.stderr.count("is not recorded any further") == 1


def test_ranges_that_never_end(unharmed, size):
    ranges = size(20_000, 200_000)
    run = unharmed(f"""
        import tracewick
        for _ in range({ranges}): tracewick.span("leaked").__enter__()
    """)
    assert [row["calls"] for row in run.report["annotations"] if row["name"] == "leaked"] == [
        ranges
    ]


@pytest.fixture
def set_clock(compile_library):
    """A library with which a job's clocks, and only its own, obey its environment."""
    return compile_library("""
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdlib.h>
        #include <time.h>
        int clock_gettime(clockid_t clock, struct timespec* time) {
          int result = ((typeof(&clock_gettime))dlsym(RTLD_NEXT, "clock_gettime"))(clock, time);
          if (getenv("FROZEN")) *time = (struct timespec){1000, 0};
          if (getenv("STEP") && clock == CLOCK_REALTIME) time->tv_sec += atoi(getenv("STEP"));
          return result;
        }
    """)


@pytest.mark.parametrize("step", [-86_400, 86_400])
def test_a_stepped_wall_clock_moves_nothing(unharmed, set_clock, step):
    run = unharmed(
        f"""
        import os, sys, time
        def tick(): time.sleep(0.002)
        def across():
            os.environ["STEP"] = "{step}"
            for _ in range(50): tick()
        before = time.time()
        across()
        print(round((time.time() - before) / 86_400), flush=True)
        os.execv(sys.executable, [sys.executable, "-c", "import os; os.kill(os.getpid(), 9)"])
        """,
        status=-9,
        LD_PRELOAD=set_clock,
    )
    assert run.stdout == f"{step // 86_400}\n"
    first, second = sorted(run.report["processes"], key=lambda row: row["start_ns"])
    assert [(row["name"], row["state"]) for row in (first, second)] == [
        ("program.py", "exited"),
        ("python -c", "died"),
    ]
    [across] = (row for row in run.report["functions"] if row["name"] == "across")
    assert 0.1e9 <= across["total_ns"] < second["start_ns"] - first["start_ns"] < 900e9
    assert run.losses == {}


def test_frozen_clocks_do_not_hang_the_job(unharmed, set_clock):
    run = unharmed(
        """
        import os, subprocess, sys
        child = [sys.executable, "-c", "def work(): print('done')\\nwork()"]
        subprocess.run(child, env={**os.environ, "FROZEN": "1"}, timeout=60, check=True)
        """,
        LD_PRELOAD=set_clock,
    )
    assert run.calls("work") == 1
