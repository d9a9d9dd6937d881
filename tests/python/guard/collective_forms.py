"""Every way to call a collective, for a group of two."""

from functools import partial

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from side_by_side import all_reduce


def forms():
    """Rank 0 cannot finish any of these alone."""
    one, two = partial(torch.ones, 2), partial(torch.ones, 4)

    def pair():
        return [one(), one()]

    def on(rank):
        return pair() if dist.get_rank() == rank else None

    calls = {
        "all_reduce": all_reduce,
        "async": lambda g: [
            w.wait() for w in [dist.all_reduce(one(), group=g, async_op=True) for _ in range(5)]
        ],
        "future": lambda g: dist.all_reduce(one(), group=g, async_op=True).get_future().wait(),
        "sparse": lambda g: dist.all_reduce(one().to_sparse(), group=g),
        "all_reduce_coalesced": lambda g: g.allreduce_coalesced(pair()).wait(),
        "broadcast": lambda g: dist.broadcast(one(), 1, group=g),
        "reduce": lambda g: dist.reduce(one(), 0, group=g),
        "gather": lambda g: dist.gather(one(), on(0), 0, group=g),
        "scatter": lambda g: dist.scatter(one(), on(1), 1, group=g),
        "all_gather": lambda g: dist.all_gather(pair(), one(), group=g),
        "all_gather_into_tensor": lambda g: dist.all_gather_into_tensor(two(), one(), group=g),
        "all_gather_coalesced": lambda g: g.allgather_coalesced([[one()], [one()]], [one()]).wait(),
        "all_gather_into_tensor_coalesced": lambda g: g.allgather_into_tensor_coalesced(
            [two()], [one()]
        ).wait(),
        "all_gather_object": lambda g: dist.all_gather_object([None, None], "x", group=g),
        "reduce_scatter": lambda g: dist.reduce_scatter(one(), pair(), group=g),
        "reduce_scatter_tensor": lambda g: dist.reduce_scatter_tensor(one(), two(), group=g),
        "reduce_scatter_tensor_coalesced": lambda g: g.reduce_scatter_tensor_coalesced(
            pair(), [two(), two()]
        ).wait(),
        "all_to_all": lambda g: dist.all_to_all(pair(), pair(), group=g),
        "all_to_all_single": lambda g: dist.all_to_all_single(one(), one(), group=g),
        "barrier": lambda g: dist.barrier(group=g),
        "functional": lambda g: functional.all_reduce(one(), "sum", g).tolist(),
    }
    if torch.__version__ < (2, 14):  # Gloo has none there.
        del calls["all_to_all"]
    return calls
