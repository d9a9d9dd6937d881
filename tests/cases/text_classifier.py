"""After pytorch/pytorch#18183.
True cause: a thread pool counts n-grams of the next corpus in plain Python (count_ngrams) while the
model trains, so the loop has to win the GIL back after each operator.
Right answer: the loop waits for the GIL, held by the thread in count_ngrams; move that work to a
process.
"""

import multiprocessing
import random
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import torch
from torch import nn


def count_ngrams(shard):
    text = "".join(random.Random(shard).choices("etaoinshr ", k=2000)) * 60
    counts = {}
    for i in range(len(text) - 2):
        gram = text[i : i + 3]
        counts[gram] = counts.get(gram, 0) + 1
    return len(counts)


def train(model, optimizer, steps):
    bags, labels = torch.rand(384, 1000), torch.randint(4, (384,))
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(bags), labels).backward()
        optimizer.step()


def main():
    model = nn.Sequential(
        nn.Linear(1000, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 4)
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    if "--fixed" in sys.argv:
        pool = ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("fork"))
    else:
        pool = ThreadPoolExecutor(1)
    for shard in range(600):
        pool.submit(count_ngrams, shard)
    start = time.perf_counter()
    train(model, optimizer, 24)
    print(f"loop: {time.perf_counter() - start:.2f} s")
    pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()
