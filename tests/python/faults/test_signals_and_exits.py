"""Signals, forks and exits that come while the recorder is at work."""

import signal

import pytest


def test_a_storm_of_signals(unharmed, writes, size):
    calls = size(500_000, 20_000_000)
    run = unharmed(
        f"""
        import signal, sys
        def tick(): pass
        def on_alarm(*_):
            global alarms
            alarms += 1
        alarms = 0
        signal.signal(signal.SIGALRM, on_alarm)
        signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
        for _ in range({calls}): tick()
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(alarms > 0)
        print(alarms, file=sys.stderr)
        """,
        "--max-size",
        "1M",
    )
    assert run.calls("tick") == calls
    assert run.calls("on_alarm") == int(run.stderr.split()[0])
    assert set(run.losses) <= {"ring_overwritten", "buffered_writes"}


@pytest.mark.parametrize("error", ["KeyboardInterrupt", "TimeoutError"])
def test_what_a_handler_raises_reaches_the_job(unharmed, size, error):
    """We watch `poll` with Python code of our own, in which the handler may run."""
    run = unharmed(f"""
        import multiprocessing, random, signal, time
        def on_alarm(*_): raise {error}
        child = multiprocessing.get_context("fork").Process(target=int)
        child.start()
        child.join()
        signal.signal(signal.SIGALRM, on_alarm)
        def poll():
            while signal.getitimer(signal.ITIMER_REAL)[0]: child._popen.poll()
        moments, caught = random.Random(1), 0
        for _ in range({size(200, 5000)}):
            try:
                signal.setitimer(signal.ITIMER_REAL, moments.uniform(1e-4, 5e-4))
                poll()
                time.sleep(1)
            except {error}:
                caught += 1
        print(caught)
    """)
    assert "source_failed" not in run.losses


@pytest.mark.parametrize(
    ("handler", "number", "status", "state"),
    [
        ("signal.SIG_DFL", signal.SIGTERM, -signal.SIGTERM, "died"),
        ("lambda *_: sys.exit(4)", signal.SIGTERM, 4, "exited"),
        ("signal.default_int_handler", signal.SIGINT, -signal.SIGINT, "exited"),
    ],
)
def test_a_signal_ends_a_busy_job_as_usual(unharmed, handler, number, status, state):
    run = unharmed(
        f"""
        import os, signal, sys, threading
        def tick(): pass
        signal.signal({number:d}, {handler})
        try:
            for _ in range(10_000): tick()
            threading.Timer(0.01, os.kill, (os.getpid(), {number:d})).start()
            while True: tick()
        finally:
            print("cleaned up")
        """,
        status=status,
    )
    assert run.states == {state: 1}
    assert run.calls("tick") >= 10_000


def test_our_threads_take_none_of_the_jobs_signals(unharmed):
    unharmed(
        """
        import os, signal, time
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
        os.kill(os.getpid(), signal.SIGUSR1)
        time.sleep(0.05)
        print(signal.sigwait({signal.SIGUSR1}))
        """,
        "--paused",
        "--extras",
        "resources",
        TRACEWICK_WRITES="buffered",
    )


def test_a_native_handler_may_exit_or_fork_in_the_middle_of_an_event(unharmed, compile_library):
    """The signal comes from inside a clock sample, which is taken under the recorder's lock."""
    library = compile_library("""
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <signal.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <time.h>
        #include <unistd.h>
        static int armed;
        static void on_signal(int number) {
          int status;
          if (fork() == 0) exit(number);
          wait(&status);
          exit(WEXITSTATUS(status));
        }
        void arm(void) { signal(SIGUSR1, on_signal); alarm(60); armed = 1; }
        int clock_gettime(clockid_t clock, struct timespec* time) {
          int is_main = gettid() == getpid();
          if (armed && is_main && clock == CLOCK_REALTIME) { armed = 0; raise(SIGUSR1); }
          return ((typeof(&clock_gettime))dlsym(RTLD_NEXT, "clock_gettime"))(clock, time);
        }
    """)
    run = unharmed(
        """
        import ctypes, os, time
        def tick(): time.sleep(0.001)
        ctypes.CDLL(None).arm()
        while "TRACEWICK_RECORD" in os.environ: tick()
        time.time()
        """,
        status=signal.SIGUSR1,
        LD_PRELOAD=library,
    )
    assert run.states == {"exited": 1}


def test_daemon_threads_at_exit(unharmed, size):
    """Python ends them wherever they wait for the GIL, also inside our callbacks."""
    for _ in range(size(3, 100)):
        run = unharmed(
            """
            import multiprocessing, sys, threading, time
            def tick(): pass
            def spin(work):
                while True: work()
            class SlowToGo:
                def __del__(self, sleep=time.sleep): sleep(0.03)
            child = multiprocessing.get_context("fork").Process(target=int)
            child.start()
            child.join()
            sys.setswitchinterval(1e-4)
            for work in [tick] + 8 * [child._popen.poll]:
                threading.Thread(target=spin, args=(work,), daemon=True).start()
            sys.modules["slow"] = SlowToGo()
            time.sleep(0.02)
            print("done")
            sys.exit(6)
            """,
            status=6,
        )
    assert run.states == {"exited": 2}


def test_forks_from_a_thread_while_others_are_in_mid_event(
    unharmed, compile_library, writes, size, monkeypatch
):
    """Native threads record without the GIL, so a fork finds them anywhere, locks in hand."""
    import tracewick

    monkeypatch.setenv("CPATH", tracewick.get_include())
    library = compile_library("""
        #define _GNU_SOURCE
        #include <stdio.h>
        #include <tracewick/tracewick.h>
        void churn(volatile int* done) {
          for (int count = 0; !*done; ++count) {
            char name[16];
            sprintf(name, "n%d", count % 2000);
            tracewick_end(tracewick_begin(tracewick_span_label(name)));
          }
        }
    """)
    forks = size(15, 500)
    run = unharmed(
        f"""
        import ctypes, os, threading
        def work(): pass
        def split():
            for _ in range({forks}):
                if os.fork() == 0:
                    for _ in range(6000): work()
                    os._exit(2)
                print(os.wait()[1])
            done.value = 1
        done, churn = ctypes.c_int(), ctypes.CDLL({library!r}).churn
        for _ in range(2): threading.Thread(target=churn, args=(ctypes.byref(done),)).start()
        thread = threading.Thread(target=split)
        thread.start()
        thread.join()
        """,
        "--max-size",
        "256K",
    )
    # In a long run the launcher reduces early children to one process of totals.
    retired = run.losses.get("processes_retired", 0)
    assert run.states == {"exited": 1 + forks - retired + bool(retired)}
    assert run.calls("work") == 6000 * forks
    assert len(run.report["annotations"]) > 0
    assert set(run.losses) <= {"ring_overwritten", "buffered_writes", "processes_retired"}
