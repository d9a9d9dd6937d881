import fcntl
import os
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

SOURCES = Path(__file__).resolve().parents[3] / "gpu"
BUILD = Path(sys.prefix) / "build"
FILES = {
    "cupti12": "libcupti.so.12.fake",
    "cupti13": "libcupti.so.13.fake",
    "toolkit": "libcupti.so.toolkit.fake",
    "roctracer": "libroctracer64.so.4",
    "rocprofiler": "librocprofiler-sdk.so.1",
    "nvtx_client": "libnvtx_client.so",
}
PROLOGUE = "import os, sys, threading, time\nimport tracewick\nfrom fake_gpu import *\n"


class Fakes:
    folder = BUILD / "tests/gpu"
    sources = SOURCES
    packages = Path(sysconfig.get_path("purelib"))

    def build(self, target):
        if not self.folder.is_dir():
            pytest.skip("the fakes belong to the build that `./dev test gpu` makes")
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            ninja = Path(sys.executable).with_name("ninja")
            subprocess.run([ninja, "--quiet", "-C", BUILD, target], check=True)

    def __getitem__(self, name):
        path = self.folder / FILES[name]
        if not path.exists():
            pytest.skip(f"the headers for {name} are not installed")
        return str(path)

    def environment(self, name=None, options="", **variables):
        """With a name, capture starts with the process, so the job need not import torch."""
        chosen = {"TRACEWICK_GPU_LIBRARY": self[name]} if name else {}
        paths = {"LD_LIBRARY_PATH": str(self.folder), "PYTHONPATH": str(SOURCES)}
        return {**os.environ, **paths, **chosen, "FAKE_GPU": options, **variables}


@pytest.fixture(scope="session")
def fakes():
    fakes = Fakes()
    fakes.build("gpu_fakes")
    return fakes


@pytest.fixture
def play(fakes, record):
    """Records `source`, in which `gpu` is the named fake."""

    def play(name, source, options="", *flags, status=0, **variables):
        program = PROLOGUE + ("gpu = Gpu()\n" if name else "") + textwrap.dedent(source)
        environment = fakes.environment(name, options, **variables)
        return record(program, *flags, env=environment, status=status)

    return play
