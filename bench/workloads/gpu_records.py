"""Launches kernels on a fake as fast as it can. Usage: gpu_records.py LAUNCHES RESULT.json"""

import ctypes
import json
import os
import sys
import time

from tracewick.job.hooks import gpu

library = ctypes.CDLL(os.environ[gpu.LIBRARY_VARIABLE])
start, others_before = time.perf_counter(), time.process_time() - time.thread_time()
library.fake_burst(ctypes.c_uint64(int(sys.argv[1])))
gpu.remove()  # Waits until every record is stored.
seconds, others = time.perf_counter() - start, time.process_time() - time.thread_time()
with open(sys.argv[2], "w") as file:
    json.dump([seconds, others - others_before], file)
