"""The trace of a large job, derived from the recording of a real one with four ranks.

Each rank is a copy of a real one with a new rank, pid, host and clock, and a larger group.
The offsets are those of src/format/file.hpp.
"""

import random
import shutil
import struct
import subprocess
import sys
from pathlib import Path

JOB = Path(__file__).parent / "workloads" / "forked_ranks.py"
REAL_RANKS = 4
RANKS_A_HOST = 8
REALTIME, PID, BOOT, RANK = 32, 80, 104, 208
MOST_CLOCK_ERROR_NS = 2_000_000_000


def record(folder: Path, steps: int) -> list[Path]:
    """The file of each rank. The last is late in every step, in `decode_images`."""
    folder.mkdir()
    subprocess.run([sys.executable, JOB, folder, str(steps)], check=True)
    return [next((folder / str(rank)).glob("*.rec")) for rank in range(REAL_RANKS)]


def straggler_among(ranks: int) -> int:
    return ranks * 2 // 3


def _with_world_size(content: bytes, ranks: int) -> bytes:
    """Rewrites the record that lists the members of the default group."""
    head = struct.pack("<HH", 19 << 2, 16)
    at = content.index(head)
    while content[at + 8 : at + 20] != struct.pack("<iiI", 0, 1, REAL_RANKS):
        at = content.index(head, at + 1)
    return content.replace(content[at : at + 20], content[at : at + 16] + struct.pack("<I", ranks))


def derive(real: list[Path], folder: Path, ranks: int) -> list[Path]:
    """The file of each rank. One of them is a copy of the late rank."""
    folder.mkdir()
    shutil.copy(real[0].with_name("job.txt"), folder)
    models = [_with_world_size(file.read_bytes(), ranks) for file in real]
    files = []
    for rank in range(ranks):
        # Rank 0 is the root of broadcasts, so it stands only for itself.
        model = 0 if rank == 0 else 3 if rank == straggler_among(ranks) else 1 + rank % 2
        content = bytearray(models[model])
        host = rank // RANKS_A_HOST
        (realtime,) = struct.unpack_from("<q", content, REALTIME)
        error = random.Random(host).randrange(MOST_CLOCK_ERROR_NS) if host else 0
        struct.pack_into("<q", content, REALTIME, realtime + error)
        struct.pack_into("<I", content, PID, 10_000 + rank)
        struct.pack_into("40s64s", content, BOOT, b"boot-%d" % host, b"node%d" % host)
        struct.pack_into("<q", content, RANK, rank)
        files.append(folder / f"node{host}-{10_000 + rank}.rec")
        files[-1].write_bytes(content)
    return files
