"""`tracewick attach`: starts recording in a Python 3.14 process that was started without us."""

import os
import sys
import time

import tracewick
from tracewick.cli import run
from tracewick.notice import notice
from tracewick.settings import folder, options
from tracewick.settings.defaults import defaults
from tracewick.settings.recording import Settings
from tracewick.wording import printable

USAGE = "usage: tracewick attach [-o DIR] [OPTIONS] PID"
HELP = f"""{USAGE}

Record a running Python process, and the children that it starts from now on, until it ends.
Both it and tracewick must run on the same Python 3.14 or later.

{options.help_for(options.RECORDING)}"""
WAITING_SECONDS = 10
MOST_PID_DIGITS = 9  # A longer number may not fit in a C int.
# The target process runs this script. An exception from it would show in the job's output.
SCRIPT = """\
import importlib.util, os, sys
try:
    if "tracewick" not in sys.modules:
        spec = importlib.util.spec_from_file_location("tracewick", {package!r})
        sys.modules["tracewick"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["tracewick"])
    from tracewick import _recorder
    from tracewick.job import recording
    from tracewick.settings.recording import Settings
    if _recorder.is_recording():
        raise RuntimeError("it is being recorded already")
    recording.start_as_owner(Settings.decode({settings!r}))
    outcome = "" if _recorder.is_recording() else "recording failed; its stderr says why"
except Exception as error:
    outcome = str(error)
try:
    with open({answer!r} + "~", "w") as file:
        file.write(outcome)
    os.rename({answer!r} + "~", {answer!r})
except OSError:
    pass
"""


def _ask(pid: int, settings: Settings) -> str | None:
    """Has the process run our script, and returns what went wrong.

    The text is empty on success. The result is None if the process has not run the script yet.
    """
    script, answer = (os.path.join(settings.folder, name) for name in (".attach.py", ".attached"))
    with open(script, "w", encoding="utf-8") as file:
        values = {"settings": settings.encode(), "answer": answer}
        file.write(SCRIPT.format(package=tracewick.__file__, **values))
    try:
        owner = os.stat(f"/proc/{pid}")
        if os.geteuid() == 0:  # The files are private, and the process must be able to use them.
            for path in (settings.folder, script):
                os.chown(path, owner.st_uid, owner.st_gid)
        sys.remote_exec(pid, script)  # type: ignore[attr-defined,unused-ignore]
    except (FileNotFoundError, ProcessLookupError):
        return "there is no such process"
    except PermissionError:
        return "this needs the right to trace it: use sudo, or set kernel.yama.ptrace_scope to 0"
    except (OSError, RuntimeError) as error:
        return f"{error}. It must run the same version of Python as tracewick does"
    deadline = time.monotonic() + WAITING_SECONDS
    while not os.path.exists(answer):
        if time.monotonic() > deadline:
            return None
        time.sleep(0.05)
    with open(answer) as file:
        return file.read()


def main(arguments: list[str]) -> int:
    try:
        given, rest = options.parse(arguments, options.RECORDING)
        if given.pop("help", False):
            print(HELP)
            return 0
        if len(rest) != 1 or not rest[0].isdecimal() or len(rest[0]) > MOST_PID_DIGITS:
            raise ValueError("give one process id")
        output = given.pop("output", None)
        settings = Settings(**defaults(options.RECORDING) | given)
    except ValueError as error:
        print(f"{USAGE}\ntracewick attach: {printable(str(error))}", file=sys.stderr)
        return 2
    if not hasattr(sys, "remote_exec"):
        sys.exit(
            "tracewick: attaching needs Python 3.14 or later. With an earlier one, start the job"
            " with `tracewick run --paused`, and use `tracewick resume`."
        )
    pid = int(rest[0])
    try:
        path = run.claim(output, f"pid{pid}")
    except OSError as error:
        sys.exit(printable(f"tracewick: {folder.cannot_write(error)}"))
    settings.use_folder(path)
    problem = _ask(pid, settings)
    if problem:
        if not folder.process_files(path):
            import shutil

            shutil.rmtree(path)
        sys.exit(printable(f"tracewick: cannot attach to {pid}: {problem}."))
    when = " once its main thread returns to Python code" if problem is None else ""
    notice(f"process {pid} records to {path}{when}")
    return 0
