"""usage: serve.py MODEL_FOLDER EXECUTOR WORKERS. Starts vLLM's engine and prints its answers."""

import json
import sys

if __name__ == "__main__":
    from toy_worker import ToyModel
    from vllm import LLM, ModelRegistry, SamplingParams

    ModelRegistry.register_model("ToyForCausalLM", ToyModel)
    model, executor, workers = sys.argv[1:]
    engine = LLM(
        model,
        skip_tokenizer_init=True,
        dtype="float32",
        max_model_len=64,
        max_num_batched_tokens=64,
        max_num_seqs=2,
        async_scheduling=False,
        disable_log_stats=False,
        distributed_executor_backend=executor,
        tensor_parallel_size=int(workers),
        compilation_config={
            "mode": 3,
            "backend": "inductor",
            "splitting_ops": ["toy::attention"],
            "compile_sizes": [8],
            "pass_config": {"fuse_rope_kvcache_cat_mla": False},  # Only GPUs have it.
        },
    )
    prompts = [{"prompt_token_ids": list(range(length))} for length in (3, 8, 20)]
    lengths = [SamplingParams(max_tokens=count, ignore_eos=True) for count in (20, 30, 25)]
    answers = engine.generate(prompts, lengths, use_tqdm=False)
    print("answers:", [answer.outputs[0].token_ids[0] for answer in answers])
    keys = ("queued_ts", "scheduled_ts", "first_token_ts", "last_token_ts", "first_token_latency")
    clocks = [{key: getattr(answer.metrics, key) for key in keys} for answer in answers]
    print("clocks:", json.dumps(clocks))
