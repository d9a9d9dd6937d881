"""Writes and splits a process's file, following src/format/README.md. A tick is a nanosecond."""

import struct

MAGIC = b"\x89WICK\r\n\0"
HEADER_BYTES, CHUNK_BYTES = 4096, 32768
EVENTS, MILESTONES, DEFINITIONS, PREPARATION, COLLECTIVES, DEVICE, TOTALS = range(1, 8)
CALL, _, OPERATOR, ANNOTATION, DATA_WAIT, _, COUNTER, TEXT, COMPILE, RUNTIME = range(10)
KERNEL, COPY, MEMSET, SYNC = range(11, 15)
EPOCH = 1_700_000_000 * 10**9


def typed(kind, layout, *fields, tail=b""):
    payload = struct.pack("<" + layout, *fields) + tail
    return struct.pack("<HH", kind << 2, len(payload)) + payload + bytes(len(payload) % 2)


def begin(name, after=0):
    return struct.pack("<HH", after << 2 | 1, name)


def end(after=0):
    return struct.pack("<H", after << 2 | 2)


def segment(time, ordinal=0, depth=0, listed=(), thread=0, tid=1):
    frames = b"".join(struct.pack("<QIB", 0, name, 0) for name in listed)
    return typed(1, "QIIII", time, thread, tid, ordinal, depth, tail=frames)


def set_time(time):
    return typed(3, "Q", time)


def name(number, text, category=CALL, file=b""):
    return typed(12, "IIHB", number, 1, len(text), category, tail=text + file)


def step(number, time, tid=1):
    return typed(14, "QQQqIB", time, time, 0, number, tid, 2)


def group(first, stride, count, number=1, backends=b"cpu:gloo,cuda:nccl"):
    described = typed(18, "II", number, 0, tail=b"%d\0%s" % (number, backends))
    return described + typed(19, "IiiI", number, first, stride, count)


def collective(number, time, kind=1, peer=-1, on_device=False, group=1):
    return typed(
        20, "QQqqqIiiIBB", time, number, number, 64, 64, group, peer, 0, 1, kind, on_device
    )


def progress(number, time, event):
    return typed(21, "QQB", time, number, event)


def recording(*chunks, pid=1, rank=-1, host=b"host", ended=True, first_ticks=0):
    """Each chunk is its stream and then its records, which go on in further chunks if need be."""
    header = MAGIC + struct.pack("<II", 1, ended)
    header += struct.pack("<QqqQqq", first_ticks, 0, EPOCH, 1000, 1000, EPOCH + 1000)
    header += struct.pack("<QQIIQQ40s64sqdd", 0, 0, pid, 0, 1, 1, host, host, rank, 50, 90)
    bodies = []
    for stream, *records in chunks:
        bodies.append([stream, bytearray()])
        for record in records:
            if len(bodies[-1][1]) + len(record) > CHUNK_BYTES - 16:
                bodies.append([stream, bytearray()])
            bodies[-1][1] += record
    return header.ljust(HEADER_BYTES, b"\0") + b"".join(
        (struct.pack("<QBBxxI", number + 1, stream, ended, 0) + body).ljust(CHUNK_BYTES, b"\0")
        for number, (stream, body) in enumerate(bodies)
    )


def records_in(chunk):
    """Yields each record's type, or None for the short forms, and its payload or its units."""
    at = 16
    while at < len(chunk) and (tag := int.from_bytes(chunk[at : at + 2], "little")):
        if tag & 3:
            size = 2 if tag & 3 == 2 else 4
            yield None, chunk[at : at + size]
        else:
            length = int.from_bytes(chunk[at + 2 : at + 4], "little")
            size = 4 + length + length % 2
            yield tag >> 2, chunk[at + 4 : at + 4 + length]
        at += size
