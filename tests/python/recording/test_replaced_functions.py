"""A function that we intercept or wrap looks to the job as it does untraced."""

import os
import sys

import pytest

BUILT_INS = """
    import copy, inspect, os, pickle, posix, sys, traceback
    class Holder:
        leave, execv, execve, say = os._exit, os.execv, os.execve, print
    for function in (os._exit, os.execv, os.execve, print):
        print(function, type(function), function.__module__, function.__self__, function.__doc__)
        print(function.__text_signature__, inspect.isbuiltin(function), dir(function))
        print(pickle.dumps(function), copy.deepcopy(function) is function)
    print(os.execve in os.supports_fd, os._exit is posix._exit)
    for call in (
        lambda: os._exit("3"), lambda: os._exit(), lambda: os._exit(code=1),
        lambda: Holder().execv("/no/such/program", ["x"]), lambda: os.execve("x", [], {}),
        lambda: os.execvp("no-such-program", ["x"]), lambda: Holder().say(1, colour=2),
    ):
        try:
            call()
        except Exception as error:
            traceback.print_exception(error, file=sys.stdout)
    sys.stdout.flush()
"""


def test_built_ins_stay_built_ins(record, python):
    untraced = python(BUILT_INS).stdout
    trace = record(BUILT_INS + "    Holder().leave(3)", "--extras", "print", status=3)
    assert trace.result.stdout == untraced
    assert [row["state"] for row in trace.report["processes"]] == ["exited"]


def test_an_exit_is_seen_through_an_earlier_reference_and_at_the_recursion_limit(
    python, open_trace
):
    python("""
        import tracewick
        from os import _exit
        def leave(status):
            try:
                _exit(status)
            except TypeError:
                pass
        for _ in range(1000):  # The interpreter specialises this call.
            leave(None)
        def descend():
            try:
                descend()
            except RecursionError:
                leave(0)
        with tracewick.trace("t.wick"):
            descend()
        raise SystemExit(1)
    """)
    trace = open_trace("t.wick")
    assert [row["state"] for row in trace.report["processes"]] == ["exited"]
    assert "leave" in trace.open_calls()


def test_another_built_in_under_the_name_print_is_left_alone(python, open_trace):
    result = python("""
        import builtins, sys, tracewick
        builtins.print = sys.stdout.write
        with tracewick.trace("t.wick", extras=["print"]):
            print("as it is")
    """)
    assert result.stdout == "as it is"
    assert open_trace("t.wick").losses == {"source_failed": 1}


LIBRARY = """
    class Model:
        def method(self, x): return 1 / x
        @staticmethod
        def static(x): return 1 / x
        @classmethod
        def of_class(cls, x): return cls.__name__, 1 / x
        built_in = abs
    class Child(Model): pass
"""
USER = """
    import contextlib, copy, importlib.machinery, importlib.util, inspect, os, pickle, traceback
    from tracewick.job.compiling import imports, patching
    def hook(library):
        for name in ("method", "static", "of_class", "built_in"):
            patching.observe(library.Model, name, lambda *_: seen.append(1), name)
            patching.wrap(library.Model, name, lambda *_: contextlib.nullcontext(), name)
    seen = []
    if "HOOKED" in os.environ:
        imports.after_import("library", hook)
        imports.after_import("broken", hook)
    loader = importlib.util.find_spec("library").loader
    print(isinstance(loader, importlib.machinery.SourceFileLoader), type(copy.copy(loader)))
    import library
    child = library.Child()
    print(child.method(1), child.static(2), child.of_class(4), child.built_in(-8))
    assert len(seen) == (4 if "HOOKED" in os.environ else 0)
    print(inspect.signature(child.method), pickle.dumps(library.Model.static))
    def load():
        import broken
    for call in (lambda: child.method(0), lambda: child.of_class(0), load):
        try:
            call()
        except ZeroDivisionError:
            print(traceback.format_exc())
"""


@pytest.mark.skipif(sys.version_info < (3, 11), reason="3.10 keeps our frames in tracebacks")
def test_hooks_into_libraries_bind_pickle_and_fail_as_the_originals_do(python, write):
    write(LIBRARY, "library.py")
    write("1 / 0", "broken.py")
    hooked = python(USER, env={**os.environ, "HOOKED": "1"})
    assert (hooked.stdout, hooked.stderr) == (python(USER).stdout, "")


def test_both_hooks_on_exec_outlast_earlier_recordings(python, open_trace):
    python("""
        import os, sys, tracewick
        for name in ("first", "second"):
            with tracewick.trace(name, extras=["print"]):
                assert os.execve in os.supports_fd
        with tracewick.trace("last"):
            print("not recorded")
            os.execve(sys.executable, [sys.executable, "-c", "pass"], {})
    """)
    trace = open_trace("last")
    assert [row["state"] for row in trace.report["processes"]] == ["exited"]
    assert trace.losses == {"children_unrecorded": 1}
    assert "print" not in [event.get("name") for event in trace.events]
