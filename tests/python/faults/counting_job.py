"""Runs until killed. Each thread counts its rounds in a shared file, unknown to the recorder.

Usage: counting_job.py COUNTS_FILE (plain | deep | naming)
"""

import mmap
import os
import signal
import sys
import threading

ROUND = """
def leaf{0}(): pass
def round{0}(): leaf{0}(); leaf{0}()
"""


def define(suffix):
    names = {}
    exec(ROUND.format(suffix), names)
    return names[f"round{suffix}"]


def repeat(slot):
    one_round = define(slot)
    while True:
        one_round()
        counts[slot] += 1


def descend(slot, depth=400):
    """Each chunk opens with the whole stack, so chunks change often and slowly."""
    return descend(slot, depth - 1) if depth else repeat(slot)


def invent(slot):
    while True:
        define(f"{slot}_{counts[slot]}")()
        counts[slot] += 1


def start_threads(slot):
    one_round = define(slot)
    while True:
        thread = threading.Thread(target=lambda: one_round())
        thread.start()
        thread.join()
        counts[slot] += 1


counts = memoryview(mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 0)).cast("q")
signal.alarm(1800)  # In case the test itself is killed.
sys.setswitchinterval(1e-4)
body = {"plain": repeat, "deep": descend, "naming": invent}[sys.argv[2]]
for slot in range(1, len(counts)):
    threading.Thread(target=body, args=(slot,)).start()
start_threads(0)
