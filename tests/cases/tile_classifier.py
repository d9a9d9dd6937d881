"""After pytorch/pytorch#158218.
True cause: the loader's two workers fetch samples one by one from an object store with 10 ms of
latency (our own, on loopback).
Right answer: the loop waits for the DataLoader, whose workers are idle, waiting for storage in
fetch_tile; overlap the reads.
"""

import multiprocessing
import socket
import socketserver
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

SIZE = 3 * 32 * 32


class Reply(socketserver.StreamRequestHandler):
    def handle(self):
        key = int(self.rfile.readline())
        time.sleep(0.01)
        self.wfile.write(bytes([key % 256]) * SIZE)


class Store(socketserver.ThreadingTCPServer):
    request_queue_size = 64
    daemon_threads = True


class Tiles(Dataset):
    def __init__(self, address):
        self.address = address

    def __len__(self):
        return 400

    def fetch_tile(self, key):
        with (
            socket.create_connection(self.address) as connection,
            connection.makefile("rb") as stream,
        ):
            connection.sendall(b"%d\n" % key)
            return stream.read(SIZE)

    def __getitem__(self, index):
        pixels = np.frombuffer(self.fetch_tile(index), np.uint8).astype(np.float32) / 255
        return torch.from_numpy(pixels).view(3, 32, 32), index % 5


class OverlappedTiles(Tiles):
    def __getitems__(self, indices):
        with ThreadPoolExecutor(len(indices)) as pool:
            return list(pool.map(self.__getitem__, indices))


def main():
    store = Store(("127.0.0.1", 0), Reply)
    server = multiprocessing.get_context("fork").Process(target=store.serve_forever, daemon=True)
    server.start()
    dataset = (OverlappedTiles if "--fixed" in sys.argv else Tiles)(store.server_address)
    model = nn.Sequential(
        nn.Conv2d(3, 32, 3),
        nn.ReLU(),
        nn.Conv2d(32, 32, 3),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, 5),
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    start = time.perf_counter()
    for images, labels in DataLoader(dataset, batch_size=8, shuffle=True, num_workers=2):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    print(f"loop: {time.perf_counter() - start:.2f} s")
    server.terminate()
    server.join()


if __name__ == "__main__":
    main()
