import os
import pty
import subprocess

TRACE = '[{"ph": "X", "name": "work", "pid": 1, "tid": 1, "ts": 0, "dur": 5}]'


def test_long_work_draws_a_bar_on_a_terminal_and_clears_it(tracewick, tmp_path):
    """The input is a pipe, which keeps the report waiting until the bar has been seen."""
    os.mkfifo(tmp_path / "trace.json")
    screen, terminal = pty.openpty()
    command = [tracewick.executable, "report", tmp_path / "trace.json", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal) as report:
        try:
            shown = os.read(screen, 100)
        finally:
            (tmp_path / "trace.json").write_text(TRACE)
        assert report.stdout.read().startswith(b"{")
    assert shown.startswith(b"\rReading [")
    assert os.read(screen, 10_000).endswith(b"\r\x1b[K")
