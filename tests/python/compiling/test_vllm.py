"""vLLM's real engine, executors and compiler on the toy in toy_vllm/, against vLLM's own log."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

TOY = Path(__file__).with_name("toy_vllm")
TRACEWICK = Path(sys.executable).with_name("tracewick")
MODEL = {"architectures": ["ToyForCausalLM"], "model_type": "llama", "vocab_size": 32}
PLUG_IN = {
    "model/config.json": json.dumps(MODEL),
    "toy-1.dist-info/METADATA": "Name: toy\nVersion: 1\n",
    "toy-1.dist-info/entry_points.txt": "[vllm.platform_plugins]\ntoy = toy_plug_in:choose\n",
    "toy_plug_in.py": "def choose(): return 'toy_platform.ToyPlatform'\n",
}
# Without VLLM_HOST_IP, vLLM finds its address by connecting a socket to a public one.
LOCAL_ONLY = {
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_LOOPBACK_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}
WORKER_PHASES = ["init device", "load model", "profile memory", "create KV cache", "warm up model"]
PIECES = [
    (f"backbone piece {number} of 4", shape, symbolic)
    for number in (1, 2, 3, 4)
    for shape, symbolic in (("8 tokens", False), ("1-64 tokens", True))
]

needs_vllm = pytest.mark.skipif(
    not importlib.util.find_spec("vllm"), reason="needs vLLM: run ./dev test-vllm"
)


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


class Job:
    """One start of the engine, which then answers three prompts."""

    def __init__(self, folder, cache, executor, workers, trace=None, **variables):
        self.cache = folder / cache
        self.trace = trace and folder / trace
        launcher = [TRACEWICK, "run", "--log-compile", "-o", trace] if trace else [sys.executable]
        environment = os.environ | LOCAL_ONLY | variables
        environment |= {
            "PYTHONPATH": f"{TOY}:{folder}",
            "VLLM_CACHE_ROOT": str(self.cache),
            "VLLM_CONFIG_ROOT": str(folder / "config"),
            "TORCHINDUCTOR_CACHE_DIR": str(self.cache / "inductor"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "TORCHINDUCTOR_VEC_ISA_OK": "0",  # Probing for vector instructions is slow.
            "OMP_NUM_THREADS": "1",
            "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        }
        result = subprocess.run(
            [*launcher, TOY / "serve.py", "model", executor, str(workers)],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
        self.log = result.stdout
        (folder / f"{trace or cache}.log").write_text(self.log)
        assert result.returncode == 0 and "going on without" not in self.log, self.log
        self.answers = re.search(r"answers: (.*)", self.log)[1]
        if trace:
            self.report = json.loads(
                subprocess.check_output([TRACEWICK, "report", "--json", self.trace])
            )

    def theirs(self, pattern, pid=r"\d+"):
        """The seconds in a line of vLLM's log."""
        return float(re.search(rf"pid={pid}\) INFO .*{pattern} ([\d.]+) s", self.log)[1])

    def ours(self, pattern, rank=None):
        """The seconds in a line of the live log."""
        prefix = "" if rank is None else rf"\[rank {rank}\] "
        return float(re.search(rf"tracewick: {prefix}{pattern} took ([\d.]+) s", self.log)[1])

    def rows(self, table, **wanted):
        return [row for row in self.report[table] if wanted.items() <= row.items()]

    def pieces(self, **wanted):
        return [row for row in self.rows("compilations", **wanted) if " piece " in row["function"]]

    def cache_keys(self):
        """vLLM's two hashes, and the key of each graph."""
        patterns = ("*", "torch_aot_compile/*", "**/aotautograd/*")
        root = self.cache / "torch_compile_cache"
        return [sorted(path.name for path in root.glob(pattern)) for pattern in patterns]


def described(rows):
    return [(row["function"], row["shape"], row["symbolic"]) for row in rows]


def close_to(seconds):
    return pytest.approx(seconds, rel=0.03, abs=0.1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vllm")
    write_files(folder, PLUG_IN)
    return folder


@pytest.fixture(scope="module")
def cold(folder):
    return Job(folder, "traced", "mp", 2, "cold.wick", VLLM_WORKER_MULTIPROC_METHOD="fork")


@pytest.fixture(scope="module")
def plain(folder):
    return Job(folder, "plain", "mp", 2, VLLM_WORKER_MULTIPROC_METHOD="fork")


@needs_vllm
def test_phases_of_the_engine_and_its_forked_workers(cold):
    (engine,) = cold.rows("phases", name="init engine")
    theirs = cold.theirs(r"warmup model\) took", engine["pid"])
    assert engine["duration_ns"] / 1e9 == close_to(theirs)
    assert cold.ours("init engine") == close_to(theirs)
    for rank in (0, 1):
        phases = cold.rows("phases", rank=rank, depth=0)
        assert [row["name"] for row in phases] == WORKER_PHASES
        assert all(row["pid"] != engine["pid"] for row in phases)
        assert [row["name"] for row in cold.rows("phases", rank=rank, depth=1)] == [
            "capture CUDA graphs"
        ]
        for row in phases:
            assert cold.ours(row["name"], rank) == close_to(row["duration_ns"] / 1e9)


@needs_vllm
@pytest.mark.parametrize("rank", [0, 1])
def test_each_piece_for_each_size_and_range(cold, rank):
    pieces = cold.pieces(rank=rank)
    assert described(pieces) == PIECES
    assert [row["cache"] for row in pieces[4:6]] == ["hit", "hit"]  # The same as piece 2.
    assert not any(row["failure"] for row in cold.report["compilations"])
    for row in pieces:
        line = f"compiling {row['function']} for (?:general )?shape {row['shape']}"
        assert cold.ours(line, rank) == close_to(row["total_ns"] / 1e9)


@needs_vllm
def test_times_agree_with_the_log_of_vllm(cold):
    (model,) = cold.rows("compilations", rank=0, function="ToyModel.forward")
    assert model["file"].endswith("toy_worker.py") and model["cache"] == "miss"
    pieces = [row["total_ns"] / 1e9 for row in cold.pieces(rank=0)]
    total = model["total_ns"] / 1e9 + sum(pieces)
    assert total == close_to(cold.theirs(r"torch\.compile took", model["pid"]))
    # vLLM's clock for a range starts at the first piece's last range, and runs through the others.
    assert sum(pieces[1:]) == close_to(cold.theirs(r"range \(1, 64\) takes", model["pid"]))


@needs_vllm
def test_cuda_graphs_by_size(cold):
    rows = [row for row in cold.rows("compilations", rank=0) if row["cuda_graph_ns"]]
    assert described(rows) == [
        ("CUDA graph set-up", "", False),
        ("piecewise CUDA graph", "8 tokens", False),
        ("piecewise CUDA graph", "4 tokens", False),
        ("full CUDA graph", "2 tokens, 2 requests", False),
    ]
    assert len(cold.rows("compilations", rank=0)) == 2 + len(PIECES) + len(rows)
    assert "stack_repaired" not in [row["kind"] for row in cold.report["losses"]]


@needs_vllm
def test_answers_and_cache_keys_are_unchanged(cold, plain):
    assert cold.answers == plain.answers
    assert all(plain.cache_keys()) and cold.cache_keys() == plain.cache_keys()


@needs_vllm
def test_spawned_workers_load_what_an_untraced_job_compiled(folder, plain):
    warm = Job(folder, "plain", "mp", 2, "warm.wick", VLLM_WORKER_MULTIPROC_METHOD="spawn")
    assert warm.answers == plain.answers and "Directly load AOT compilation" in warm.log
    assert len(warm.rows("phases", name="init engine")) == 1
    for rank in (0, 1):
        key, row = warm.rows("compilations", rank=rank, cuda_graph_ns=0)
        assert key["function"] == "vLLM's cache key"
        assert described([row]) == [("ToyModel.forward", "8 tokens, 1-64 tokens", True)]
        assert row["cache"] == "hit" and row["cache_load_ns"] > 0
    first = warm.rows("compilations", rank=0)[1]
    assert first["total_ns"] / 1e9 == close_to(warm.theirs(r"torch\.compile took", first["pid"]))


@needs_vllm
def test_just_in_time_with_the_worker_inside_the_engine(folder):
    logged = Job(folder, "jit", "uni", 1, VLLM_USE_AOT_COMPILE="0", TRACEWICK_LOG_COMPILE="1")
    lines = re.findall(r"tracewick: compiling backbone piece .*\((cache \w+)", logged.log)
    assert Counter(lines) == {"cache miss": 6, "cache hit": 2}
    theirs = logged.theirs(r"warmup model\) took")
    assert logged.ours("init engine") == close_to(theirs)

    warm = Job(folder, "jit", "uni", 1, "jit.wick", VLLM_USE_AOT_COMPILE="0")
    assert warm.answers == logged.answers and "Directly load the compiled graph" in warm.log
    assert described(warm.pieces(cache="hit")) == PIECES
    assert [row["name"] for row in warm.rows("phases", depth=1)] == WORKER_PHASES[2:]


def test_a_release_with_other_internals_runs_on_and_is_named(tracewick, tmp_path):
    """Needs no vLLM: in this stand-in one hook works, one has changed and the rest are gone."""
    core = "class EngineCore:\n def _initialize_kv_caches(self, config): return config + 1\n"
    backends = "class CompilerManager:\n def compile(self, size): return size * 2\n"
    program = (
        "from vllm.v1.engine.core import EngineCore\n"
        "from vllm.compilation.backends import CompilerManager\n"
        "print(EngineCore()._initialize_kv_caches(1), *map(CompilerManager().compile, (2, 3)))\n"
    )
    files = {"vllm/v1/engine/core.py": core, "vllm/compilation/backends.py": backends}
    write_files(tmp_path, {**files, "vllm/__init__.py": "", "job.py": program})
    result = tracewick("run", "--log-compile", "-o", "job.wick", "job.py")
    assert result.stdout == "2 4 6\n"
    assert "tracewick: init engine took" in result.stderr
    assert "this release has no vllm.v1.worker.worker_base" in result.stderr
    assert result.stderr.count("going on without vLLM's piecewise graphs") == 1
    losses = tracewick.json("report", "job.wick")["losses"]
    assert "compile_hooks_missing" in [row["kind"] for row in losses]


@needs_vllm
def test_requests_and_steps_agree_with_vllms_own_clocks(cold):
    def within(seconds):
        return pytest.approx(seconds, rel=0.02, abs=0.02)

    rows = cold.report["requests"]
    tokens = [(row["input_tokens"], row["output_tokens"]) for row in rows]
    assert tokens == [(3, 20), (8, 30), (20, 25)]
    for row, own in zip(rows, json.loads(re.search(r"clocks: (.*)", cold.log)[1]), strict=True):
        assert (row["source"], row["state"]) == ("vllm", "finished")
        prefill, decode = row["first_token_ns"] - row["queue_ns"], row["per_token_ns"]
        decode *= row["output_tokens"] - 1
        assert prefill / 1e9 == within(own["first_token_ts"] - own["scheduled_ts"])
        assert decode / 1e9 == within(own["last_token_ts"] - own["first_token_ts"])
        # vLLM's queue leaves out the way to its scheduler, and its latency adds the way back.
        assert row["queue_ns"] / 1e9 > own["scheduled_ts"] - own["queued_ts"] - 0.1
        assert row["first_token_ns"] / 1e9 < own["first_token_latency"] + 0.001
    # A batch holds two, so the third waits for the first to end, and then joins the second.
    assert rows[2]["start_ns"] + rows[2]["queue_ns"] > rows[0]["start_ns"] + rows[0]["duration_ns"]
    steps = cold.report["engine_steps"]
    assert sum(row["prefill_tokens"] for row in steps) == 3 + 8 + 20
    assert sum(row["batch_size"] for row in steps) == 20 + 30 + 25
    assert ("mixed", 2, 21) in [(row["kind"], row["batch_size"], row["tokens"]) for row in steps]
