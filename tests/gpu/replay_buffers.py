"""Plays a file of TRACEWICK_SAVE_CUPTI through the fake. Usage: replay_buffers.py FILE.cupti"""

import ctypes
import struct
import sys
from pathlib import Path

import fake_gpu

HEADER = struct.Struct("<3Q")


def entries(content):
    at = 0
    while at + HEADER.size <= len(content):
        tag, key, size = HEADER.unpack_from(content, at)
        at += HEADER.size + size
        yield chr(tag), key, content[at - size : at]


saved = list(entries(Path(sys.argv[1]).read_bytes()))
gpu = fake_gpu.Gpu()
shift = ctypes.c_uint64(gpu.now() - max(key for tag, key, _ in saved if tag == "B"))
texts, addresses = [], {}
name_at = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(addresses.get)
for tag, key, content in saved:
    if tag == "K":
        texts.append(ctypes.create_string_buffer(content))
        addresses[key] = ctypes.addressof(texts[-1])
    elif tag in "RD":
        gpu.library.fake_name_function(key, content)
    elif tag == "B":
        gpu.library.fake_deliver(content, ctypes.c_size_t(len(content)), shift, name_at)
