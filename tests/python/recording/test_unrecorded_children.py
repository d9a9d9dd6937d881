"""A Python child is either recorded or named."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

PRELUDE = "import os, subprocess, sys\npython = sys.executable\n"


@pytest.fixture
def script(write):
    def script(name, source):
        write(source, name).chmod(0o755)

    return script


@pytest.fixture
def launch(record, write, script, tmp_path):
    """Runs a job beside `child.py`, a venv `other` without tracewick, and scripts for both."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "other"], check=True)
    other = tmp_path / "other/bin/python"
    write("print('child ran')", "child.py")
    script("by_env", "#!/usr/bin/env python\nprint('child ran')")
    script("by_path", f"#!{other}\nprint('child ran')")
    script("by_pip", f"#!/bin/sh\n'''exec' {other} \"$0\" \"$@\"\n' '''\nprint('child ran')")
    script("shims/python", f'#!/bin/sh\nexec {other} "$@"')
    script("good_shims/python", f'#!/bin/sh\nexec {sys.executable} "$@"')
    script("good_shims/python3", f'#!/bin/sh\n{sys.executable} "$@"\ntrue')
    script("broken_shims/python", "#!/bin/sh\nexit 127")
    script("slow_shims/python", "#!/bin/sh\nexec sleep 600")
    return lambda source, **settings: record(PRELUDE + source, **settings)


def names(trace):
    file = trace.folder / "unrecorded.txt"
    return file.read_text().splitlines() if file.exists() else []


ARGUMENTS = "'child.py', 'SECRET'"
NO_VARIABLE = "lacks TRACEWICK_RECORD"
NOT_INSTALLED = "tracewick is not installed"
NO_FILE = "made no file"
OTHER_PATH = "env={**os.environ, 'PATH': os.path.abspath('other/bin')}"
MISSING = {
    "cleared": (f"subprocess.run([python, {ARGUMENTS}], env={{}})", "child.py", NO_VARIABLE),
    "unset": (
        f"os.unsetenv('TRACEWICK_RECORD'); subprocess.run([python, {ARGUMENTS}])",
        "child.py",
        NO_VARIABLE,
    ),
    "venv": (f"subprocess.run(['other/bin/python', {ARGUMENTS}])", "child.py", NOT_INSTALLED),
    "cwd": (
        "subprocess.run(['bin/python', '../child.py'], cwd='other')",
        "other/bin/python ../child.py",
        NOT_INSTALLED,
    ),
    "no site": (f"subprocess.run([python, '-X', 'utf8', '-uS', {ARGUMENTS}])", "child.py", "-S"),
    "code": (
        "subprocess.run([python, '-Sc', 'print(\"child ran\") # SECRET'])",
        f"{sys.executable} -c",
        "-S",
    ),
    "module": ("subprocess.run([python, '-Smchild', 'SECRET'])", "-m child", "-S"),
    "env line": (f"subprocess.run(['./by_env', 'SECRET'], {OTHER_PATH})", "by_env", NOT_INSTALLED),
    "path line": ("subprocess.run(['./by_path', 'SECRET'])", "by_path", NOT_INSTALLED),
    "pip's line": ("subprocess.run(['./by_pip', 'SECRET'])", "by_pip", NO_FILE),
    "env -i": (
        f"subprocess.run(['env', '-i', 'A=SECRET', python, {ARGUMENTS}])",
        "child.py",
        NO_VARIABLE,
    ),
    "shell": (
        "subprocess.run('cd other && A=SECRET bin/python ../child.py | cat', shell=True)",
        "child.py",
        NOT_INSTALLED,
    ),
    "system": ("os.system('other/bin/python child.py SECRET')", "child.py", NOT_INSTALLED),
    "shim": (f"subprocess.run(['shims/python', {ARGUMENTS}])", "shims/python child.py", NO_FILE),
    "shim not waited for": (
        f"child = subprocess.Popen(['shims/python', {ARGUMENTS}])\n"
        "os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)",
        "shims/python child.py",
        NO_FILE,
    ),
    "subprocess by posix_spawn": (
        f"subprocess.run([python, {ARGUMENTS}], env={{}}, close_fds=False)",
        "child.py",
        NO_VARIABLE,
    ),
    "gevent": (
        f"import gevent.subprocess as s; s.run([python, {ARGUMENTS}], env={{}})",
        "child.py",
        NO_VARIABLE,
    ),
    "execve": (f"os.execve(python, [python, {ARGUMENTS}], {{}})", "child.py", NO_VARIABLE),
    "execvp": (
        "os.environ['PATH'] = '/nowhere:' + os.path.abspath('other/bin')\n"
        f"os.execvp('python', [os.path.abspath('other/bin/python'), {ARGUMENTS}])",
        "other/bin/python child.py",
        NOT_INSTALLED,
    ),
    "keywords": (
        f"os.execve(path=os.open(python, os.O_RDONLY), argv=[python, {ARGUMENTS}], env={{}})",
        "child.py",
        NO_VARIABLE,
    ),
    "shim by posix_spawn": (
        f"os.waitpid(os.posix_spawn('shims/python', ['python', {ARGUMENTS}], os.environ), 0)",
        "shims/python child.py",
        NO_FILE,
    ),
    "spawnve": (
        f"os.spawnve(os.P_WAIT, python, [python, {ARGUMENTS}], {{}})",
        "child.py",
        NO_VARIABLE,
    ),
    "posix_spawnp": (
        "os.environ['PATH'] = os.path.dirname(python)\n"
        f"os.waitpid(os.posix_spawnp('python', [python, {ARGUMENTS}], {{}}), 0)",
        "child.py",
        NO_VARIABLE,
    ),
}


@pytest.mark.parametrize("source, name, reason", MISSING.values(), ids=MISSING)
def test_a_missing_child_is_counted_and_named(launch, source, name, reason):
    trace = launch(source)
    assert trace.result.stdout == "child ran\n"
    assert trace.losses == {"children_unrecorded": 1}
    (line,) = names(trace)
    assert f"{name} is not recorded" in line and reason in line
    assert f"tracewick: {line}\n" in trace.result.stderr and "SECRET" not in trace.result.stderr


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
@pytest.mark.parametrize(
    "change",
    [
        "del os.environ['TRACEWICK_RECORD']",
        "context.set_executable(os.path.abspath('other/bin/python'))",
    ],
    ids=["cleared", "venv"],
)
def test_multiprocessing_names_its_workers_but_not_its_tracker(launch, method, change):
    trace = launch(f"""
import multiprocessing
if __name__ == "__main__":
    context = multiprocessing.get_context("{method}")
    {change}
    child = context.Process(target=print, args=["child ran"])
    child.start()
    child.join()
""")
    assert trace.result.stdout == "child ran\n"
    assert trace.losses == {"children_unrecorded": 1} and len(names(trace)) == 1


def test_an_exec_is_counted_where_writes_are_buffered(launch):
    trace = launch(MISSING["execve"][0], env={**os.environ, "TRACEWICK_WRITES": "buffered"})
    assert trace.losses["children_unrecorded"] == 1


@pytest.mark.parametrize("flag, missing", [("-u", 0), ("-I", 1), ("-s", 1)])
def test_flags_that_hide_the_users_own_packages(launch, write, tmp_path, flag, missing):
    base = os.path.realpath(sys.executable)
    if subprocess.run([base, "-Ic", "import tracewick"], capture_output=True).returncode == 0:
        pytest.skip("the base interpreter has tracewick too")
    ours = Path(sysconfig.get_path("platlib"))
    users = sysconfig.get_path("purelib", "posix_user", {"userbase": "user"})
    write(f"{ours}\n{(ours / 'tracewick.pth').read_text()}", f"{users}/tracewick.pth")
    trace = launch(
        f"subprocess.run([{base!r}, {flag!r}, 'child.py'])",
        env={**os.environ, "PYTHONUSERBASE": str(tmp_path / "user")},
    )
    assert len(names(trace)) == missing and len(trace.report["processes"]) == 2 - missing


def test_no_false_alarm(launch):
    trace = launch("""
for command in ([python], [python, "-I"], ["good_shims/python"], ["good_shims/python3"]):
    subprocess.run([*command, "child.py"], check=True)
subprocess.run("./by_env", env={**os.environ, "PATH": os.path.dirname(python)}, check=True)
os.system(f"{python} child.py")

subprocess.run(["true"], env={})
subprocess.run(["echo", "python", "child.py"], env={}, stdout=subprocess.DEVNULL)
subprocess.run("false && other/bin/python child.py", shell=True)
subprocess.run(["other/bin/python", "--version"], stdout=subprocess.DEVNULL)
subprocess.run(["broken_shims/python", "child.py"])
subprocess.run([python, "-m", "tracewick", "--help"], env={}, stdout=subprocess.DEVNULL)
for attempt in (
    lambda: subprocess.run(["nowhere/python"], env={}),
    lambda: subprocess.run([python], env={}, cwd="nowhere"),
    lambda: os.execve("nowhere/python", ["python"], {}),
    lambda: os.posix_spawn("nowhere/python", ["python"], {}),
):
    try: attempt()
    except FileNotFoundError: pass
for program in (python, "slow_shims/python"):
    child = subprocess.Popen([program, "-c", "import time; time.sleep(600)"])
    child.kill()
    child.wait()
""")
    assert trace.result.stdout == "child ran\n" * 6
    assert "children_unrecorded" not in trace.losses and names(trace) == []
    assert "not recorded" not in trace.result.stderr and "failed" not in trace.result.stderr


def test_the_helpers_of_torch_are_no_alarm(launch):
    pytest.importorskip("torch")
    trace = launch("""
from torch.utils import collect_env
print(collect_env.run(f"{python} -S child.py")[1])
""")
    assert trace.result.stdout == "child ran\n" and "children_unrecorded" not in trace.losses


def test_a_long_lived_child_is_named_before_it_is_killed(launch):
    trace = launch("""
from tracewick.job.hooks import children
children.START_SECONDS = 0
child = subprocess.Popen(["slow_shims/python", "child.py"])
child.terminate()
child.wait()
""")
    assert trace.losses == {"children_unrecorded": 1}


def test_the_functions_of_os_behave_as_ever(launch, python):
    source = """
import posix
print(posix.execve in os.supports_fd, posix.system, posix.system(command="exit 3"))
for function in (posix.execv, posix.execve, posix.system, posix.posix_spawn, posix.posix_spawnp):
    for arguments in ((), (None,), (python, None), (python, [], {}), ("a\\0", ["a"], 1)):
        try: function(*arguments)
        except Exception as error: print(repr(error))
"""
    trace = launch(source)
    assert trace.result.stdout == python(PRELUDE + source).stdout and trace.losses == {}


def test_all_are_counted_but_few_are_named(launch):
    trace = launch("""
for number in range(30):
    os.spawnv(os.P_WAIT, python, [python, "-S", "-c", ""])
    subprocess.run([python, "-S", f"missing{number}.py"], stderr=subprocess.DEVNULL)
""")
    assert trace.losses == {"children_unrecorded": 60}
    assert len(set(names(trace))) == trace.result.stderr.count("is not recorded") == 10


def test_the_child_gets_the_same_environment_and_no_word_from_us(launch):
    trace = launch("""
reading, writing = os.pipe()
if os.fork() == 0:
    os.dup2(writing, 1), os.dup2(writing, 2)
    os.execve(python, [python, "-c", "import os; print(*os.environ)"], {"LC_ALL": "C"})
os.wait()
print(os.read(reading, 1000))
""")
    assert trace.result.stdout == "b'LC_ALL\\n'\n" and len(names(trace)) == 1
