"""Real jobs with planted sleeps, forked from one process so that torch is imported once.

usage: torch_jobs.py FOLDER   Each job leaves its traces in FOLDER, under its own name.
"""

import contextlib
import gc
import json
import os
import sys
import time
from datetime import timedelta
from functools import partial
from pathlib import Path

import torch
import torch._dynamo  # The optimiser would import it in every job.
import torch.distributed as dist
from forked_jobs import recorded, run
from torch import nn
from torch.profiler import profile, schedule
from torch.utils.data import DataLoader

import tracewick

CHOSEN_STEPS = "22-24"


def learner():
    model = nn.Linear(4, 4)
    return model, torch.optim.Adam(model.parameters())


def update(model, optimizer):
    optimizer.zero_grad()
    model(torch.ones(4)).sum().backward()
    optimizer.step()


def planted(step):
    """Shows in which step of the report the job's own step lies."""
    with tracewick.span(f"own step {step}"):
        time.sleep(0.001)


# Loops with several optimisers. Each makes 60 steps.


def folds():
    for fold in range(6):
        one = learner()
        for step in range(10):
            planted(10 * fold + step)
            update(*one)


def federated(local_steps, count=5):
    clients = [learner() for _ in range(count)]
    for step in range(60):
        planted(step)
        update(*clients[step // local_steps % len(clients)])


def new_optimiser_each_step():
    model = nn.Linear(4, 4)
    for step in range(60):
        planted(step)
        update(model, torch.optim.SGD(model.parameters(), 0.1))


def gans(count):
    for gan in range(count):
        critic, generator = learner(), learner()
        for step in range(60 // count):
            planted(gan * 60 // count + step)
            update(*critic)
            update(*generator)


def gan_in_one_loop():
    """Two of its three phases are alike, and all are stepped by one line."""
    generator = nn.Linear(4, 2)
    phases = learner(), learner(), (generator, torch.optim.SGD(generator.parameters(), 0.1))
    for step in range(60):
        planted(step)
        for phase in phases:
            update(*phase)


def actor_critic():
    actor, critic, twin, temperature = (learner() for _ in range(4))
    for step in range(60):
        planted(step)
        update(*critic)
        update(*twin)
        update(*actor)
        update(*temperature)


def actor_critic_in_one_line():
    """Two critics of one shape, an actor and a temperature."""
    models = [nn.Linear(4, width) for width in (4, 4, 2, 1)]
    parts = [(model, torch.optim.Adam(model.parameters())) for model in models]
    for step in range(60):
        planted(step)
        for part in parts:
            update(*part)


def ensemble(count):
    """Equal models that one line steps, all on the same batch."""
    members = [learner() for _ in range(count)]
    loader = samples(20, 0)
    for epoch in range(3):
        for step, _ in enumerate(loader):
            planted(20 * epoch + step)
            for member in members:
                update(*member)
        list(loader)  # Validation.


def clients_with_loaders(widths, loads_in_advance=False):
    models = [nn.Linear(4, width) for width in widths]
    clients = [(model, torch.optim.Adam(model.parameters())) for model in models]
    loaders = [samples(60, 0) for _ in clients]
    batches = [iter(list(loader) if loads_in_advance else loader) for loader in loaders]
    for step in range(60):
        next(batches[step % len(clients)])
        planted(step)
        update(*clients[step % len(clients)])


def overflowing():
    """The scaler skips every eighth update."""
    (model, optimizer), scaler = learner(), torch.amp.GradScaler("cpu")
    for step in range(60):
        planted(step)
        optimizer.zero_grad()
        loss = model(torch.ones(4)).sum() * (torch.inf if step % 8 == 7 else 1)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()


LOOPS = {
    "overflowing": overflowing,
    "folds": folds,
    "federated": partial(federated, 3),
    "federated_single_steps": partial(federated, 1),
    "two_clients": partial(federated, 1, count=2),
    "three_clients": partial(federated, 1, count=3),
    "twins": partial(ensemble, 2),
    "ensemble": partial(ensemble, 5),
    "unlike_clients": partial(clients_with_loaders, [2, 3]),
    "clients_loaded_in_advance": partial(clients_with_loaders, [2, 2], loads_in_advance=True),
    "gan_in_one_loop": gan_in_one_loop,
    "actor_critic": actor_critic,
    "actor_critic_in_one_line": actor_critic_in_one_line,
    "new_optimiser_each_step": new_optimiser_each_step,
    "gan": partial(gans, 1),
    "gan_in_folds": partial(gans, 3),
}


def wgan():
    critic, generator = learner(), learner()
    for step in range(41):
        update(*critic)
        if step % 5 == 4:
            time.sleep(0.1)
            update(*generator)


# With torch.profiler.


def samples(count, delay, slow_from=0, batch_size=1, **options):
    class Samples:
        def __len__(self):
            return count * batch_size

        def __getitem__(self, index):
            time.sleep(delay if index >= slow_from else 0)
            return torch.ones(4)

    return DataLoader(Samples(), batch_size, **options)


def profiler_window():
    """The page cache runs out only after the profiler has stopped."""
    one, profiler = learner(), profile(schedule=schedule(wait=1, warmup=1, active=3, repeat=1))
    profiler.start()
    for step, _ in enumerate(samples(50, 0.03, slow_from=10)):
        update(*one)
        if step < 5:
            profiler.step()
        if step == 5:
            profiler.stop()


def profiled_throughout():
    one = learner()
    with profile(schedule=schedule(wait=10, warmup=1, active=3, repeat=1)) as profiler:
        for _ in range(20):
            time.sleep(0.1)
            update(*one)
            profiler.step()


def loaded_by_worker(delay):
    one = learner()
    for _ in samples(17, delay, num_workers=1):
        update(*one)


def loads(delay, after_step=lambda: None):
    one = learner()
    for _ in samples(17, delay, batch_size=4):
        update(*one)
        after_step()


def profiled_loading(name, delay):
    with profile(
        schedule=schedule(wait=0, warmup=2, active=15, repeat=1),
        on_trace_ready=lambda profiler: profiler.export_chrome_trace(f"{name}.json"),
    ) as profiler:
        loads(delay, profiler.step)


def compiled(steps_to_a_shape):
    torch._dynamo.config.cache_size_limit = 100

    @torch.compile(backend="aot_eager", dynamic=False)
    def forward(x):
        return (x.sin() + 1).cos().sum()

    for step in range(45):
        forward(torch.ones(4 + step // steps_to_a_shape))
        time.sleep(0.003)
        tracewick.step()


# With two ranks.


def join_group(name, rank):
    store = f"file://{os.getcwd()}/{name}.store"
    dist.init_process_group("gloo", store, timedelta(minutes=2), 2, rank)


def slow_part(delay):
    time.sleep(delay)


def buckets(rank, name="buckets", delay=0.2):
    """Each of four layers fills a bucket, and its backward pass takes 20 ms on both ranks."""
    with tracewick.trace(f"{name}/{rank}"):
        join_group(name, rank)
        layers = nn.Sequential(*(nn.Linear(64, 64) for _ in range(4)))
        for layer in layers:
            layer.weight.register_hook(lambda _: time.sleep(0.02))
        model = nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=0.01)
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for _ in range(14):
            if rank == 1:
                slow_part(delay)
            model(torch.ones(8, 64)).sum().backward()
            optimizer.step()
        dist.barrier()


def short_delay(rank):
    """Each bucket's exchange ends just as rank 0 finishes its next layer."""
    buckets(rank, "short_delay", 0.018)


def staggered(rank):
    """The ranks are alike, but rank 1 begins to record one collective later."""
    join_group("staggered", rank)
    arrivals = []
    with contextlib.ExitStack() as stack:
        for step in range(35):
            if step == 5 + rank:
                stack.enter_context(tracewick.trace(f"staggered/{rank}"))
            time.sleep(0.03)
            arrivals.append(time.monotonic_ns())
            dist.all_reduce(torch.ones(8))
            tracewick.step()
    Path(f"arrivals{rank}.json").write_text(json.dumps(arrivals))
    dist.barrier()


def main():
    for name, loop in LOOPS.items():
        run(partial(recorded, name, loop))
        run(partial(recorded, f"{name}_chosen", loop, steps=CHOSEN_STEPS))
    run(partial(recorded, "profiler_window", profiler_window))
    run(partial(recorded, "profiled_throughout", profiled_throughout))
    run(partial(recorded, "wgan", wgan))
    run(partial(recorded, "fast_worker", partial(loaded_by_worker, 0)))
    run(partial(recorded, "slow_worker", partial(loaded_by_worker, 0.05)))
    run(partial(profiled_loading, "slow_loader", 0.01))
    run(partial(profiled_loading, "fast_loader", 0))
    run(partial(recorded, "slow_loader", partial(loads, 0.01)))
    run(partial(recorded, "one_shape", partial(compiled, 100)))
    run(partial(recorded, "many_shapes", partial(compiled, 3)))
    for job in (buckets, short_delay, staggered):
        Path(job.__name__).mkdir()
        run(partial(job, 0), partial(job, 1))


if __name__ == "__main__":
    torch.set_num_threads(1)
    gc.freeze()
    os.chdir(sys.argv[1])
    main()
