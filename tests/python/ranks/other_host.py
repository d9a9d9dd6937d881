"""Makes a recording look as if another host, with a wrong clock, had made it."""

import struct

HEADER, CHUNK, CHUNK_HEADER = 4096, 32768, 16
MILESTONES, CLOCK_SAMPLE = 2, 13
RECORD_BYTES = {1: 4, 2: 2, 3: 4}


def _clock_samples(data):
    yield from (16, 40)
    for chunk in range(HEADER, len(data), CHUNK):
        at = chunk + CHUNK_HEADER
        while data[chunk + 8] == MILESTONES and at + 4 <= chunk + CHUNK:
            tag, length = struct.unpack_from("<HH", data, at)
            if tag == 0:
                break
            if tag == CLOCK_SAMPLE << 2:
                yield at + 4
            at += RECORD_BYTES.get(tag & 3, 4 + length + length % 2)


def move_to_host(files, host, offset_ns, drift_ppm, pids):
    origin = min(struct.unpack_from("<q", file.read_bytes(), 24)[0] for file in files)
    for file, pid in zip(files, pids, strict=True):
        data = bytearray(file.read_bytes())
        for at in _clock_samples(data):
            monotonic, real = struct.unpack_from("<qq", data, at + 8)
            gained = round((monotonic - origin) * drift_ppm / 1e6)
            struct.pack_into("<qq", data, at + 8, monotonic + gained, real + gained + offset_ns)
        struct.pack_into("<I", data, 80, pid)
        struct.pack_into("40s64s", data, 104, f"boot of {host}".encode(), host.encode())
        file.write_bytes(data)
