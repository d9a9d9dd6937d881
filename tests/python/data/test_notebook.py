"""`%%tracewick` in a real IPython shell."""

import json
import subprocess
import sys

SESSION = r"""
import json
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

shell = InteractiveShell.instance()
shell.run_cell("%load_ext tracewick")
with capture_output() as captured:
    cell = "def square(x): return x * x\ntotal = sum(map(square, range(7)))"
    shell.run_cell(f"%%tracewick -o cell.wick --c-calls\n{cell}")
    refused = shell.run_cell("%%tracewick --budget much\ntotal = 0")
shown = captured.outputs[0].data
print(json.dumps([shell.user_ns["total"], shown, captured.stderr, refused.success]))
"""


def test_a_cell_is_recorded_and_its_report_shown(tracewick, tmp_path):
    environment = {"IPYTHONDIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", SESSION], cwd=tmp_path, env=environment)
    total, shown, errors, accepted = json.loads(output)
    assert total == 91 and not accepted and "'much' is not a percentage" in errors
    assert "Functions" in shown["text/plain"] and shown["text/html"].count("<") == 2
    functions = {row["name"]: row for row in tracewick.json("report", "cell.wick")["functions"]}
    assert functions["square"]["calls"] == 7
    assert not any("/IPython/" in row["file"] for row in functions.values())
