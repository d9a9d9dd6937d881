"""A worker and a model small enough for vLLM's real engine to drive on a CPU."""

import contextlib
from unittest import mock

import torch
from vllm.compilation.decorators import support_torch_compile
from vllm.config import CUDAGraphMode, set_current_vllm_config
from vllm.distributed import ensure_model_parallel_initialized, init_distributed_environment
from vllm.forward_context import set_forward_context
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.worker.gpu import cudagraph_utils
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

WIDTH = 32

# One of vLLM's passes looks up this kernel of the GPU library. Nothing calls it.
torch.library.define("_C::rotary_embedding", "() -> ()")


@torch.library.custom_op("toy::attention", mutates_args=["output"])
def attention(hidden: torch.Tensor, output: torch.Tensor) -> None:
    output.copy_(hidden.cumsum(0))


@support_torch_compile(dynamic_arg_dims={"input_ids": 0})
class ToyModel(torch.nn.Module):
    """Three attention calls cut it into four pieces, of which the middle two are alike."""

    def __init__(self, *, vllm_config, prefix=""):
        super().__init__()
        self.embedding = torch.nn.Embedding(WIDTH, WIDTH)
        self.layers = torch.nn.ModuleList(torch.nn.Linear(WIDTH, WIDTH) for _ in range(3))

    def embed_input_ids(self, input_ids):
        return self.embedding(input_ids)

    def compute_logits(self, hidden):
        return hidden

    def forward(self, input_ids, positions=None):
        hidden = self.embed_input_ids(input_ids)
        for layer in self.layers:
            mixed = torch.empty_like(hidden)
            attention(hidden, mixed)
            hidden = layer(mixed).sin()
        return hidden


class ToyRunner:
    def __init__(self, config):
        self.config = config
        torch.manual_seed(0)

    @torch.inference_mode()
    def run(self, tokens):
        with set_forward_context(None, self.config):
            return self.model(torch.tensor(tokens))

    def capture_model(self):
        """Runs vLLM's capture loop, with stand-ins for the CUDA calls in it."""
        mode = CUDAGraphMode.FULL_AND_PIECEWISE
        with (
            mock.patch.object(cudagraph_utils, "graph_capture"),
            mock.patch.object(cudagraph_utils, "current_stream"),
            mock.patch("torch.cuda.CUDAGraph"),
            mock.patch("torch.cuda.graph", lambda *_, **__: contextlib.nullcontext()),
            mock.patch.multiple(
                self.config.compilation_config,
                prefill_cudagraph_capture_token_sizes=[4, 8],
                decode_cudagraph_capture_request_sizes=[2],
                max_cudagraph_capture_size=8,
            ),
        ):
            manager = cudagraph_utils.CudaGraphManager(self.config, "cpu", mode, {1: 2})
            manager.capture(lambda batch: lambda _mode: self.run([0] * batch.num_tokens))


class ToyWorker(WorkerBase):
    def init_device(self):
        ranks = self.parallel_config.world_size
        init_distributed_environment(
            ranks, self.rank, self.distributed_init_method, self.local_rank, "gloo"
        )
        ensure_model_parallel_initialized(ranks, 1)
        self.model_runner = ToyRunner(self.vllm_config)
        self.prompts = {}

    def load_model(self):
        with set_current_vllm_config(self.vllm_config):
            self.model_runner.model = ToyModel(vllm_config=self.vllm_config)

    def get_kv_cache_layer_configs(self):
        spec = AttentionSpec(block_size=16, num_kv_heads=1, head_size=WIDTH, dtype=torch.float32)
        return {"layers.0": FullAttentionManager.layer_config(spec)}

    def get_supported_kv_cache_layouts(self):
        return ["LBHNC"]

    def determine_available_memory(self):
        self.model_runner.run([0] * self.scheduler_config.max_num_batched_tokens)
        return 1 << 20

    def initialize_from_config(self, kv_cache_config):
        self.kv_cache = torch.zeros(kv_cache_config.num_blocks, 16, 2, WIDTH)

    def compile_or_warm_up_model(self):
        self.model_runner.capture_model()
        return CompilationTimes(self.compilation_config.compilation_time, 0.0)

    def get_supported_tasks(self):
        return ("generate",)

    def execute_model(self, scheduler_output):
        """Answers each request with one token, which follows from its prompt alone."""
        for request in scheduler_output.scheduled_new_reqs:
            self.prompts[request.req_id] = request.prompt_token_ids
        requests = list(scheduler_output.num_scheduled_tokens)
        outputs = [self.model_runner.run(self.prompts[request]) for request in requests]
        self.sampled = ModelRunnerOutput(
            req_ids=requests,
            sampled_token_ids=[[int(output[-1].argmax())] for output in outputs],
        )
        return None if requests else self.sampled

    def sample_tokens(self, grammar_output):
        return self.sampled
