import contextlib
import os
import signal
import subprocess
import textwrap

import pytest
from scraping import Scrape, eventually


@pytest.fixture
def spawn(tmp_path):
    """Starts a command that ends with the test, as its children do."""
    started = []

    def spawn(*command, **options):
        words = list(map(str, command))
        started.append(subprocess.Popen(words, cwd=tmp_path, start_new_session=True, **options))
        return started[-1]

    yield spawn
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.fixture
def start(spawn, tracewick, tmp_path):
    """Records `source` in job.wick."""

    def start(source, *options):
        (tmp_path / "job.py").write_text(textwrap.dedent(source))
        return spawn(tracewick.executable, "run", "-o", "job.wick", *options, "job.py")

    return start


@pytest.fixture
def scrape(tracewick):
    """Waits for the trace, and for figures that fit."""

    def scrape(fits=lambda figures: True, trace="job.wick"):
        def probe():
            result = tracewick("metrics", trace, status=None)
            assert "Traceback" not in result.stderr
            figures = Scrape(result.stdout)
            return figures("trace_readable") and fits(figures) and figures

        return eventually(probe)

    return scrape


@pytest.fixture
def keep(spawn, tracewick):
    def keep(trace="job.wick", file="job.prom", **options):
        arguments = "metrics", trace, "--textfile", file, "--interval", "100ms"
        return spawn(tracewick.executable, *arguments, stderr=subprocess.PIPE, text=True, **options)

    return keep
