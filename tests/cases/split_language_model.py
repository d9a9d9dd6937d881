"""After NVIDIA-NeMo/Megatron-Bridge#5391. Two ranks.
True cause: the cut gives the first pipeline stage one block, and the last the other seven, the
output layer and the loss.
Right answer: rank 1's stage has far more work and rank 0 waits for it; move blocks to rank 0. There
are enough micro-batches.
"""

import sys
import time

import torch
import torch.distributed as dist
from torch import nn

WIDTH, BLOCKS, VOCABULARY, MICRO, TOKENS = 256, 8, 3072, 12, 64


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, WIDTH)
        )

    def forward(self, x):
        return x + self.mlp(x)


def front_half(stage):
    outputs, sends = [], []
    for _ in range(MICRO):
        outputs.append(stage(torch.randn(TOKENS, WIDTH)))
        sends.append(dist.isend(outputs[-1].detach(), 1))
    for output in outputs:
        gradient = torch.empty_like(output)
        dist.recv(gradient, 1)
        output.backward(gradient)
    for send in sends:
        send.wait()


def back_half(stage):
    results, sends = [], []
    for _ in range(MICRO):
        hidden = torch.empty(TOKENS, WIDTH)
        dist.recv(hidden, 0)
        logits = stage(hidden.requires_grad_())
        results.append(
            (hidden, nn.functional.cross_entropy(logits, torch.randint(VOCABULARY, (TOKENS,))))
        )
    for hidden, loss in results:
        loss.backward()
        sends.append(dist.isend(hidden.grad, 0))
    for send in sends:
        send.wait()


def main():
    dist.init_process_group("gloo")
    first = dist.get_rank() == 0
    cut = 6 if "--fixed" in sys.argv else 1
    layers = [Block() for _ in range(BLOCKS)] + [nn.Linear(WIDTH, VOCABULARY)]
    stage = nn.Sequential(*(layers[:cut] if first else layers[cut:]))
    optimizer = torch.optim.SGD(stage.parameters(), 1e-4)
    dist.barrier()
    start = time.perf_counter()
    for _ in range(7):
        optimizer.zero_grad()
        (front_half if first else back_half)(stage)
        optimizer.step()
    if first:
        print(f"loop: {time.perf_counter() - start:.2f} s")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
