import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_every_loss_that_a_recording_can_hold_is_declared():
    """The reading half checks this at compile time; the recording half may not include it."""
    declared = set(re.findall(r'\{"(\w+)",', (ROOT / "src/trace/loss_kinds.hpp").read_text()))
    files = [*ROOT.glob("src/**/*.[ch]pp"), *ROOT.glob("python/**/*.py")]
    use = re.compile(r'(?:count_loss|losses_?(?:\(\))?\.of)\("(\w+)"')
    used = {kind for file in files for kind in use.findall(file.read_text())}
    assert len(used) > 10 and used <= declared
    assert max(map(len, used)) <= 32  # The width of the header's field.


def test_the_layering_check_catches_a_forbidden_include(tmp_path):
    for name, header in [
        ("analysis/a.cpp", "readers/open.hpp"),
        ("writers/b.cpp", "trace/part.hpp"),
    ]:
        (tmp_path / "src" / name).parent.mkdir(parents=True)
        (tmp_path / "src" / name).write_text(f'#include "{header}"\n')
    command = [sys.executable, ROOT / "tools/check_layers.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr == "src/analysis/a.cpp: src/analysis may not include readers/open.hpp\n"


def test_the_layering_check_keeps_the_reading_half_out_of_a_job(tmp_path):
    (tmp_path / "python/tracewick/job").mkdir(parents=True)
    (tmp_path / "python/tracewick/job/a.py").write_text("from tracewick import _core, _recorder")
    command = [sys.executable, ROOT / "tools/check_layers.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stderr == "python/tracewick/job/a.py: job may not import tracewick._core\n"


def test_the_check_of_wheels_passes_on_this_installation():
    subprocess.run([sys.executable, ROOT / "tools/check_wheel.py"], check=True)
