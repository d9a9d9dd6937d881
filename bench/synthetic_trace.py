"""Writes a torch.profiler trace of GPU training, of any size, in the layout that Kineto uses.

    python bench/synthetic_trace.py big.json 5G

Every step lasts 100 ms, so a time is the step's number followed by five fixed digits. Ids are
built likewise. Writing a step is then one `join`, and the disk sets the pace.
"""

import argparse
import random
from dataclasses import dataclass, field
from pathlib import Path

STEP = "\0"  # Stands for the step's number.
FIRST_STEP = 20_000_000
STEP_NS = 100_000_000
VARIANTS = 7
LAYERS = 48
PID, BACKWARD_TID, GPU, COMPUTE_STREAM, NCCL_STREAM = 4242, 4300, 0, 7, 20

ELEMENTWISE = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::{0}Functor<c10::BFloat16>, "
    "std::array<char*, 3ul> >(int, at::native::{0}Functor<c10::BFloat16>, std::array<char*, 3ul>)"
)
GEMM = "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64_warpgroupsize1x1x1_cublas"
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
# Module, operator, kernel and its usual nanoseconds.
LAYER = [
    ("LayerNorm", "aten::native_layer_norm", ELEMENTWISE.format("LayerNorm"), 21_000),
    ("Linear", "aten::addmm", GEMM, 160_000),
    ("Softmax", "aten::_softmax", ELEMENTWISE.format("Softmax"), 48_000),
    ("Dropout", "aten::native_dropout", "triton_poi_fused_native_dropout_3", 14_000),
    ("Linear", "aten::mm", GEMM, 210_000),
    ("GELU", "aten::gelu", ELEMENTWISE.format("Gelu"), 26_000),
    ("Identity", "aten::add", ELEMENTWISE.format("Add"), 9_000),
]

HEADER = """{
  "schemaVersion": 1,
  "deviceProperties": [{"id": 0, "name": "Synthetic GPU", "numSms": 132}],
  "distributedInfo": {"backend": "nccl", "rank": 0, "world_size": 8},
  "traceEvents": ["""
FOOTER = f"""
  {{"name": "process_name", "ph": "M", "pid": {PID}, "tid": 0, "args": {{"name": "python3"}}}},
  {{"name": "process_labels", "ph": "M", "pid": {PID}, "tid": 0, "args": {{"labels": "CPU"}}}},
  {{"name": "process_labels", "ph": "M", "pid": {GPU}, "tid": 0, "args": {{"labels": "GPU 0"}}}}
  ],
  "traceName": "synthetic", "displayTimeUnit": "ms", "baseTimeNanoseconds": 1767189312000000000
}}
"""


def _place(pid: int, tid: int, start: int) -> str:
    return f'"pid": {pid}, "tid": {tid},\n    "ts": {STEP}{start // 1000:05}.{start % 1000:03}'


def _slice(category: str, name: str, place: str, duration: int, arguments: str) -> str:
    return (
        f'\n  {{\n    "ph": "X", "cat": "{category}", "name": "{name}", {place}, '
        f'"dur": {duration // 1000}.{duration % 1000:03},\n'
        f'    "args": {{\n      {arguments}\n    }}\n  }},'
    )


@dataclass
class _Step:
    """One step's events, in the three sections in which Kineto writes a whole trace."""

    chance: random.Random
    operators: list[str] = field(default_factory=list)
    frames: list[str] = field(default_factory=list)
    gpu: list[str] = field(default_factory=list)
    kernels: int = 0
    now: int = 10_000
    ids: int = 0
    free_at: dict[int, int] = field(default_factory=dict)

    def new_id(self) -> str:
        self.ids += 1
        return f"{STEP}{self.ids:04}"

    def vary(self, nanoseconds: int) -> int:
        return int(nanoseconds * self.chance.uniform(0.85, 1.15))

    def host(self, category: str, name: str, tid: int, start: int, more: str = "") -> str:
        number = self.new_id()
        arguments = f'"External id": {number},"Record function id": 0, {more}"Ev Idx": {number}'
        return _slice(category, name, _place(PID, tid, start), self.now - start, arguments)

    def frame(self, name: str, start: int) -> None:
        number = self.new_id()
        arguments = f'"Python parent id": {STEP}0000, "Python id": {number}, "Ev Idx": {number}'
        place = _place(PID, PID, start)
        self.frames.append(_slice("python_function", name, place, self.now - start, arguments))

    def launch(self, tid: int, kernel: str, duration: int, stream: int, more: str) -> None:
        is_copy = kernel.startswith("Memcpy")
        number, call = self.new_id(), self.vary(6_000)
        ready = max(self.free_at.get(stream, 0), self.free_at.get(COMPUTE_STREAM, 0))
        start, duration = max(self.now + call, ready + 1_200), self.vary(duration)
        self.free_at[stream] = start + duration
        on_host, on_gpu = _place(PID, tid, self.now), _place(GPU, stream, start)
        ids = f'"External id": {number}, "correlation": {number}'
        api = "cudaMemcpyAsync" if is_copy else "cudaLaunchKernel"
        where = f'"device": {GPU}, "context": 1, "stream": {stream}'
        category = "gpu_memcpy" if is_copy else "kernel"
        flow = f'"id": {number}, "cat": "ac2g", "name": "ac2g"'
        self.gpu += [
            _slice(category, kernel, on_gpu, duration, f"{ids}, {where},\n      {more}"),
            f'\n  {{\n    "ph": "f", {flow}, {on_gpu}, "bp": "e"\n  }},',
            _slice("cuda_runtime", api, on_host, call, f'{ids}, "cbid": 211'),
            f'\n  {{\n    "ph": "s", {flow}, {on_host}\n  }},',
        ]
        self.kernels += not is_copy
        self.now += call

    def operator(self, tid: int, name: str, kernel: str, duration: int, width: int) -> None:
        start, position = self.now, len(self.operators)
        shapes = (
            '"Concrete Inputs": ["", "", "1"], "Input type": ["c10::BFloat16", "c10::BFloat16", '
            f'"Scalar"], "Input Strides": [[{width}, 1], [1, {width}], []], '
            f'"Input Dims": [[4096, {width}], [{width}, {width}], []], '
        )
        for helper in ("aten::empty", "aten::as_strided"):
            helper_start = self.now + 900
            self.now = helper_start + self.vary(2_500)
            self.operators.append(self.host("cpu_op", helper, tid, helper_start, shapes))
        more = (
            '"queued": 0, "registers per thread": 32, "shared memory": 0, "blocks per SM": 7.75, '
            f'"warps per SM": 31.0, "grid": [{width}, 1, 1], "block": [128, 1, 1], '
            '"est. achieved occupancy %": 48'
        )
        if kernel == ALL_REDUCE:
            more += (
                ', "Collective name": "allreduce", "In msg nelems": 6553600, "Group size": 8, '
                '"dtype": "BFloat16", "Process Group Name": "0"'
            )
        elif kernel.startswith("Memcpy"):
            more = '"bytes": 8388608, "memory bandwidth (GB/s)": 20.97'
        self.launch(
            tid, kernel, duration, NCCL_STREAM if "nccl" in kernel else COMPUTE_STREAM, more
        )
        self.now += self.vary(4_000)
        self.operators.insert(position, self.host("cpu_op", name, tid, start, shapes))
        self.now += 500

    def forward(self) -> None:
        for layer in range(LAYERS):
            for module, name, kernel, duration in LAYER:
                start = self.now
                self.now += self.vary(30_000)
                self.operator(PID, name, kernel, duration, 256 * (1 + layer % 8))
                self.frame(f"torch/nn/modules/{module.lower()}.py(124): forward", start + 2_000)
                self.frame("torch/nn/modules/module.py(1755): _call_impl", start + 1_000)
                self.frame(f"nn.Module: {module}_{layer}", start)

    def backward(self) -> None:
        began = self.now
        for layer in reversed(range(LAYERS)):
            for module, name, kernel, duration in reversed(LAYER):
                start = self.now
                self.now += self.vary(9_000)
                self.operator(BACKWARD_TID, name, kernel, 2 * duration, 256 * (1 + layer % 8))
                node = f"autograd::engine::evaluate_function: {module}Backward0"
                self.operators.append(self.host("cpu_op", node, BACKWARD_TID, start))
            if layer % 6 == 0:
                self.operator(BACKWARD_TID, "c10d::allreduce_", ALL_REDUCE, 2_400_000, 1024)
        self.frame("torch/_tensor.py(592): backward", began)

    def run(self) -> None:
        self.now += self.vary(4_000_000)
        loader = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"
        self.operators.append(self.host("user_annotation", loader, PID, 10_000))
        self.operator(PID, "aten::copy_", "Memcpy HtoD (Pinned -> Device)", 400_000, 512)
        self.forward()
        self.backward()
        start = self.now
        for _ in range(LAYERS):
            self.operator(PID, "aten::_fused_adam_", ELEMENTWISE.format("Adam"), 90_000, 1024)
        self.operators.append(self.host("user_annotation", "Optimizer.step#Adam.step", PID, start))
        start, self.now = self.now, max(self.free_at.values()) + 5_000
        assert self.now < STEP_NS
        wait = f'"correlation": {self.new_id()}, "cbid": 165'
        place = _place(PID, PID, start)
        self.gpu.append(
            _slice("cuda_runtime", "cudaDeviceSynchronize", place, self.now - start, wait)
        )
        self.frame("train.py(41): train_step", 5_000)
        self.now = STEP_NS
        self.operators.insert(0, self.host("user_annotation", f"ProfilerStep#{STEP}", PID, 0))


@dataclass(frozen=True)
class Written:
    steps: int
    kernels: int


def write_trace(path: Path, size: int) -> Written:
    """Writes about `size` bytes, and at least one step of 2 MB. Equal sizes give equal files."""
    variants = [_Step(random.Random(seed)) for seed in range(VARIANTS)]
    for variant in variants:
        variant.run()
    sections = [
        ["".join(getattr(variant, section)).encode().split(STEP.encode()) for variant in variants]
        for section in ("operators", "frames", "gpu")
    ]
    step_bytes = sum(len((b"%d" % FIRST_STEP).join(section[0])) for section in sections)
    steps = max(1, round(size / step_bytes))
    with path.open("wb") as file:
        file.write(HEADER.encode())
        for section in sections:
            for step in range(steps):
                file.write((b"%d" % (FIRST_STEP + step)).join(section[step % VARIANTS]))
        file.write(FOOTER.encode())
    return Written(steps, steps * variants[0].kernels)


def size_in_bytes(text: str) -> int:
    """`500M` or `0.5G`, in powers of ten."""
    unit = {"M": 10**6, "G": 10**9}.get(text[-1:].upper())
    return int(float(text[:-1]) * unit) if unit else int(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a synthetic torch.profiler trace.")
    parser.add_argument("path", type=Path)
    parser.add_argument("size", type=size_in_bytes, help="in bytes, or such as 500M or 5G")
    options = parser.parse_args()
    print(write_trace(options.path, options.size))
