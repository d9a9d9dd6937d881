import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from browsing import launch
from playwright.sync_api import Error, expect, sync_playwright

PATIENCE_MS = 60_000


def find_chromium(playwright):
    for name in ("chromium", "chromium-browser", "google-chrome"):
        if path := shutil.which(name):
            return path
    own = playwright.chromium.executable_path
    if not Path(own).exists() and not os.environ.get("TRACEWICK_NEEDS_BROWSER"):
        fetch = [sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]
        subprocess.run(fetch, capture_output=True, timeout=600, check=False)
    return own


@pytest.fixture(scope="session")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        try:
            running = launch(playwright, find_chromium(playwright))
        except (Error, subprocess.TimeoutExpired) as error:
            if os.environ.get("TRACEWICK_NEEDS_BROWSER"):
                raise
            pytest.skip(
                "Chromium does not start; install your system's `chromium`, or run "
                f"`playwright install --with-deps chromium` ({str(error).splitlines()[0]})"
            )
        yield running
        running.close()


@pytest.fixture
def tab(browser):
    """A page that must raise no error. `tab.requests` lists the addresses that it asked for."""
    context = browser.new_context(
        viewport={"width": 1400, "height": 900}, reduced_motion="reduce", service_workers="block"
    )
    context.set_default_timeout(PATIENCE_MS)
    page = context.new_page()
    page.requests, problems = [], []
    page.on("request", lambda request: page.requests.append(request.url))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Security Policy" in line.text and problems.append(line.text))
    yield page
    context.close()
    assert not problems


@pytest.fixture
def view(tracewick, request):
    """Starts `tracewick view`, and returns the process with its `url` and first `lines`."""
    started = []

    def start(*arguments):
        command = [tracewick.executable, "view", *map(str, arguments)]
        process = subprocess.Popen(command, cwd=tracewick.folder, stdout=subprocess.PIPE, text=True)
        started.append(process)
        process.lines = [process.stdout.readline() for _ in range(3)]
        process.url = process.lines[0].split()[1]
        return process

    page = request.getfixturevalue("tab") if "tab" in request.fixturenames else None
    yield start
    if page:  # One that is still asking would report the server's end.
        page.close()
    for process in started:
        process.kill()
        process.communicate()
