"""True cause: the worker waits for storage whenever it begins a new shard."""

import argparse
import time

import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, IterableDataset


class Bucket:
    """Stands in for an object store: a cold read has latency."""

    def __init__(self, cached):
        self.cached = cached

    def download(self, key):
        if not self.cached and key > 0:
            time.sleep(0.3)
        return torch.randn(40, 128, 256)


class Shards(IterableDataset):
    def __init__(self, bucket):
        self.bucket = bucket

    def __iter__(self):
        for key in range(7):
            shard = self.bucket.download(key)
            yield from shard


def main():
    ap = argparse.ArgumentParser()
    ap.add_argument("--fixed", action="store_true")
    args = ap.parse_args()
    torch.set_num_threads(1)
    ae = torch.nn.Sequential(torch.nn.Linear(256, 768), torch.nn.GELU(), torch.nn.Linear(768, 256))
    opt = torch.optim.AdamW(ae.parameters())
    dl = DataLoader(Shards(Bucket(args.fixed)), batch_size=None, num_workers=1)
    start = time.time()
    for x in dl:
        opt.zero_grad()
        F.mse_loss(ae(x), x).backward()
        opt.step()
    print(f"loop: {time.time() - start:.2f} s")


if __name__ == "__main__":
    main()
