"""Plays the GPU side of a torch.profiler trace through a fake. Usage: replay.py TRACE.json.gz"""

import gzip
import json
import sys
from collections import defaultdict
from decimal import Decimal

import fake_gpu

KINDS = {"kernel": fake_gpu.KERNEL, "gpu_memcpy": fake_gpu.ON_DEVICE, "gpu_memset": fake_gpu.MEMSET}
CALLS = ("cuda_runtime", "cuda_driver")

with gzip.open(sys.argv[1]) as file:
    events = json.load(file, parse_float=Decimal)["traceEvents"]
events = [event for event in events if event.get("cat") in (*KINDS, *CALLS) and "dur" in event]
gpu = fake_gpu.Gpu()
shift = gpu.now() - max(int((event["ts"] + event["dur"]) * 1000) for event in events)

calls, caused = {}, defaultdict(list)
for event in events:
    start = int(event["ts"] * 1000) + shift
    times = (start, start + int(event["dur"] * 1000))
    if event["cat"] in CALLS:
        calls[event["args"]["correlation"]] = (event["name"], *times)
    else:
        item = fake_gpu.work(event["name"], *times, KINDS[event["cat"]], int(event["tid"]))
        caused[event["args"]["correlation"]].append(item)
for correlation in sorted({*calls, *caused}):
    gpu.submit(*calls.get(correlation, (None, 0, 0)), caused[correlation])
