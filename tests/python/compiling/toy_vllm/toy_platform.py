"""A platform plug-in, by which vLLM's GPU wheel compiles piecewise on a CPU.

vLLM's own CPU platform needs kernels that this wheel lacks, and turns piecewise compilation off.
"""

from vllm.platforms.cpu import CpuPlatform


class ToyPlatform(CpuPlatform):
    @classmethod
    def check_and_update_config(cls, vllm_config):
        vllm_config.parallel_config.worker_cls = "toy_worker.ToyWorker"

    @classmethod
    def import_kernels(cls):
        pass

    @classmethod
    def register_triton_kernel_overrides(cls):
        pass

    def get_global_graph_pool(self):
        return (0, 0)
