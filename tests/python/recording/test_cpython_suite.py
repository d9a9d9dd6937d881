"""CPython's own tests end the same way traced as untraced."""

import importlib.util
import re
import subprocess
import sys

import pytest

# test_code leaves a free function for code objects that is gone before they are.
SUITES = ["generators", "coroutines", "yield_from", "code", "thread"]
if sys.version_info >= (3, 12):  # Before, a test in each of these notices the profile hook.
    SUITES += ["frame", "sys_setprofile"]


def outcomes(result):
    found = re.findall(r"^Ran \d+ tests|^(?:OK|FAILED|FAIL:|ERROR:).*", result.stderr, re.MULTILINE)
    return result.returncode, found


@pytest.mark.parametrize("suite", SUITES)
def test_traced_as_untraced(tracewick, suite):
    if not importlib.util.find_spec("test") or not importlib.util.find_spec("test.test_code"):
        pytest.skip("this Python was installed without its tests")
    arguments = ["-m", "unittest", f"test.test_{suite}"]
    plain = subprocess.run(
        [sys.executable, *arguments], cwd=tracewick.folder, capture_output=True, text=True
    )
    traced = tracewick("run", "-o", "suite.wick", *arguments, status=None)
    assert outcomes(traced) == outcomes(plain) and outcomes(plain)[1]
    functions = tracewick.json("report", "suite.wick")["functions"]
    assert any(row["file"].endswith(f"/test_{suite}.py") for row in functions)
