"""Jobs that are generated from a seed, and say by their own clocks what happened.

usage: long_jobs.py FOLDER SEED...   Each runs twice at once, and leaves FOLDER/SEED/RING/.
"""

import gc
import json
import os
import random
import sys
import time
import traceback
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

RINGS = {"whole": "256M", "tiny": "192K"}
PLANTS = ("loading", "change", "stall", "nothing", "late", "late at first", "late at last")
CALLS_IN_A_STEP = 1500


@dataclass
class Plan:
    plant: str
    steps: int
    work: float
    extra: float
    border: int  # Where the plant begins or ends.
    size: int
    late_rank: int

    @staticmethod
    def of(seed):
        luck, plant = random.Random(seed), PLANTS[seed % len(PLANTS)]
        size = luck.choice([2, 3]) if plant.startswith("late") else 1
        steps = luck.randint(150, 250) if size > 1 else luck.randint(400, 700)
        work, extra = (
            luck.uniform(0.003, 0.004),
            luck.uniform(0.003, 0.005) * (4 if size > 1 else 1),
        )
        border = luck.randint(steps // 3, steps // 2)
        return Plan(plant, steps, work, extra, border, size, luck.randrange(size))

    def has_extra(self, rank, step):
        if self.plant in ("change", "late at last"):
            return rank == self.late_rank and step >= self.border
        if self.plant == "late at first":
            return rank == self.late_rank and step < self.border
        return self.plant == "late" and rank == self.late_rank


def leaf():
    pass


def wait(seconds):
    time.sleep(seconds)


def audit(seconds):
    wait(seconds)


def save_checkpoint():
    wait(0.6)


def train(plan, rank):
    """Returns the length of each step, and the time that it spent on loading and on the plant."""
    import torch

    import tracewick

    class Samples(torch.utils.data.Dataset):
        def __len__(self):
            return plan.steps

        def __getitem__(self, index):
            # Rare stalls, which snapshots keep.
            wait(0.03 if index % 50 == 25 else plan.extra / 4)
            return 0

    loader = (
        torch.utils.data.DataLoader(Samples()) if plan.plant == "loading" else range(plan.steps)
    )
    batches, clocks = iter(loader), []
    started = time.monotonic_ns()
    for step in range(plan.steps):
        next(batches)
        loaded = time.monotonic_ns()
        if plan.has_extra(rank, step):
            audit(plan.extra)
        if plan.plant == "stall" and step == plan.border:
            save_checkpoint()
        audited = time.monotonic_ns()
        for _ in range(CALLS_IN_A_STEP):
            leaf()
        wait(plan.work)
        worked = time.monotonic_ns()
        if plan.size > 1:
            torch.distributed.all_reduce(torch.ones(4))
        tracewick.step()
        ended = time.monotonic_ns()
        clocks.append((ended - started, loaded - started, audited - loaded, ended - worked))
        started = ended
    return clocks


def run_rank(plan, rank, ring):
    import torch.distributed as dist

    import tracewick

    with tracewick.trace(f"{rank}.wick", max_size=RINGS[ring], snapshot_size="256K"):
        if plan.size > 1:
            store = f"file://{os.getcwd()}/store"
            dist.init_process_group("gloo", store, timedelta(minutes=2), plan.size, rank)
            dist.barrier()
        clocks = train(plan, rank)
        if plan.size > 1:
            dist.barrier()
    Path(f"{rank}.clocks").write_text(json.dumps(clocks))


def run_job(folder, plan):
    for ring in RINGS:
        (folder / ring).mkdir(parents=True)
        for rank in range(plan.size):
            if os.fork() == 0:
                try:
                    os.chdir(folder / ring)
                    run_rank(plan, rank, ring)
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
    assert {os.wait()[1] for _ in range(len(RINGS) * plan.size)} == {0}


if __name__ == "__main__":
    import torch

    torch.set_num_threads(1)
    gc.freeze()
    for number in sys.argv[2:]:
        run_job(Path(sys.argv[1]).resolve() / number, Plan.of(int(number)))
