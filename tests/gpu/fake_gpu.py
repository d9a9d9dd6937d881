"""Lets a recorded program play a GPU job on one of the fake vendor libraries."""

import ctypes
import itertools
import os
import threading
import time

US = 1000
MS = 1000 * US
NEVER = 10**15
KERNEL, TO_DEVICE, TO_HOST, ON_DEVICE, MEMSET, PEER, SYNC = range(7)
MARK, PUSH, POP, START, STOP = range(5)
DEVICE = 1


class Work(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        *((field, ctypes.c_uint64) for field in ("start", "end", "bytes")),
        *((field, ctypes.c_uint32) for field in ("device", "stream")),
        ("kind", ctypes.c_uint8),
    )


class Call(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        *((field, ctypes.c_uint64) for field in ("start", "end")),
        *((field, ctypes.c_uint32) for field in ("correlation", "tid", "result")),
    )


def work(name, start, end, kind=KERNEL, stream=7, size=0):
    return Work(name.encode(), start, end, size, DEVICE, stream, kind)


class Gpu:
    def __init__(self, path=None):
        path = path or os.environ["TRACEWICK_GPU_LIBRARY"]
        self.prefix = "cuda" if "libcupti" in os.path.basename(path) else "hip"
        self.library = ctypes.CDLL(path)
        self.library.fake_now.restype = ctypes.c_uint64
        self.now = self.library.fake_now
        self._ids = itertools.count(1)

    def submit(self, function, start, end, items=(), result=0, tid=None):
        """`function` lacks its prefix, unless it begins in lower case. None is no call at all."""
        name = function and (function if function[0].islower() else self.prefix + function).encode()
        call = Call(name, start, end, next(self._ids), tid or threading.get_native_id(), result)
        array = (Work * len(items))(*items)
        self.library.fake_launch(ctypes.byref(call), array, ctypes.c_size_t(len(items)))

    def call(self, function, plan=lambda now: (), result=0):
        """Makes the call now. `plan(now)` gives the work that it causes."""
        time.sleep(20e-6)  # Clear of its caller's edges, by more than the clocks' error.
        start = self.now()
        self.submit(function, start, start + 1, plan(start), result)
        time.sleep(20e-6)

    def kernel(self, name="kernel", after=5 * US, duration=10 * US, **details):
        self.call(
            "LaunchKernel", lambda now: [work(name, now + after, now + after + duration, **details)]
        )

    def burst(self, launches):
        self.library.fake_burst(ctypes.c_uint64(launches))

    def event(self, what):
        self.library.fake_event(what.encode())

    def roctx(self, operation, message="", number=0):
        self.library.fake_roctx(operation, message.encode(), ctypes.c_uint64(number))
