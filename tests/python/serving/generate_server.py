"""usage: generate_server.py marked|plain [MODEL]. Serves with `generate`, and prints its clocks.

Without MODEL it is a tiny GPT-2 with random weights.
"""

import contextlib
import json
import queue
import sys
import threading
import time

import torch
from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel

import tracewick

# Each request's pause before it, and its input and output tokens. Two arrive together.
REQUESTS = [(0, 12, 6), (0.4, 20, 8), (1.0, 400, 1), (0, 10, 1), (0.5, 16, 5)]


class Streamer:
    def __init__(self):
        self.times = []

    def put(self, _tokens):
        self.times.append(time.monotonic_ns())

    def end(self):
        pass


def load_model():
    if len(sys.argv) > 2:
        return AutoModelForCausalLM.from_pretrained(sys.argv[2])
    return GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=64, n_head=2, vocab_size=512))


def serve(model, inbox):
    while item := inbox.get():
        arrival, request, prompt, tokens = item
        streamer, mask = Streamer(), torch.ones_like(prompt)
        with request:
            start = time.monotonic_ns()
            output = model.generate(
                prompt,
                attention_mask=mask,
                min_new_tokens=tokens,
                max_new_tokens=tokens,
                pad_token_id=0,
                streamer=streamer,
            )
            end = time.monotonic_ns()
        clocks = {"arrival": arrival, "start": start, "tokens": streamer.times[1:], "end": end}
        print(json.dumps({**clocks, "output": output[0, -tokens:].tolist()}))
        inbox.task_done()


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    inbox = queue.Queue()
    worker = threading.Thread(target=serve, args=(load_model().eval(), inbox))
    mark = tracewick.request if sys.argv[1] == "marked" else contextlib.nullcontext
    prompts = [torch.randint(1, 500, (1, length)) for _, length, _ in REQUESTS]
    worker.start()
    for (pause, _, tokens), prompt in zip(REQUESTS, prompts, strict=True):
        if pause:
            inbox.join()
            time.sleep(pause)
        inbox.put((time.monotonic_ns(), mark(), prompt, tokens))
    inbox.put(None)
    worker.join()


if __name__ == "__main__":
    main()
