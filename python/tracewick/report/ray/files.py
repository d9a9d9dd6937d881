"""Finds out which nodes have which of a trace's files."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cache

from tracewick import _core
from tracewick.report.ray import ClusterError, tasks
from tracewick.report.ray.pool import Call, Failure, Node, Pool


@dataclass
class File:
    path: str
    size: int
    packed: bytes  # This includes what the headers of the other files say about this file.
    nodes: frozenset[Node]
    # Only the machine that ran a process can tell whether it is still running or has died.
    preferred: frozenset[Node]
    is_here: bool

    def call(self, *more: object) -> Call:
        return Call((self.packed, *more), self.nodes, self.preferred)


def _sites(pool: Pool, paths: list[str], failures: list[Failure]) -> dict[bytes, list[Node]]:
    """Groups the nodes by the files that they see, so a shared file system is surveyed once."""
    sites: dict[bytes, list[Node]] = {}
    calls = [Call((paths,), frozenset([node])) for node in pool.nodes]
    fix = "Install the same release of tracewick on every node."
    for node, reply in zip(pool.nodes, pool.map(tasks.introduce, calls), strict=True):
        if not isinstance(reply, Failure):
            release, view = reply
            if release != tasks.release():
                here = tasks.release()
                raise ClusterError(
                    f"{node.host} has tracewick {release}, and this is {here}. {fix}"
                )
            sites.setdefault(view, []).append(node)
        elif reply.raised:
            raise ClusterError(f"cannot run on Ray: {reply.cause}. {fix}")
        else:
            failures.append(reply)
    return sites


def find(pool: Pool, paths: list[str]) -> tuple[list[File], list[Failure]]:
    """Returns the files in the trace's order, and a failure for each disk that was not searched."""
    paths = [os.path.abspath(path) for path in paths]
    failures: list[Failure] = []
    sites = _sites(pool, paths, failures)
    calls = [Call((paths,), frozenset(nodes)) for nodes in sites.values()]
    views, surveys = [], []
    for view, reply in zip(sites, pool.map(tasks.survey, calls), strict=True):
        if isinstance(reply, Failure):
            failures.append(reply)
        else:
            views.append(view)
            surveys.append(reply)

    @cache
    def nodes_at(holders: tuple[int, ...], host: str) -> tuple[frozenset[Node], frozenset[Node]]:
        if host:
            nodes = nodes_at(holders, "")[0]
            return nodes, frozenset(node for node in nodes if node.host == host)
        every = [node for site in holders for node in sites[views[site]]]
        # A node without CPUs, as the head often is, reads only what no other can.
        return frozenset([node for node in every if node.cpus] or every), frozenset()

    try:
        arranged = _core.arrange(paths, surveys)
    except _core.FileError as error:
        lost = "".join(f" Also, {failure.cause}." for failure in failures[:1])
        raise ClusterError(f"on every node of the Ray cluster: {error}{lost}") from None
    here = tasks.view_of(paths)
    files = [
        File(
            str(path),
            size,
            packed,
            *nodes_at(tuple(holders), unended_on),
            is_here=any(views[site] == here for site in holders),
        )
        for path, size, holders, unended_on, packed in arranged
    ]
    return files, failures
