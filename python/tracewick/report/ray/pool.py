"""Runs calls on the nodes that can serve them, and again elsewhere when a node is lost."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tracewick.wording import printable

MOST_CALLS_PER_NODE = 16
# Results are taken in order. This bounds how many wait in the driver for an earlier one.
WINDOW = 1024
ATTEMPTS = 3


@dataclass(eq=False)
class Node:
    id: str
    host: str
    cpus: int
    running: int = 0


@dataclass(eq=False)
class Call:
    arguments: tuple[object, ...]
    nodes: frozenset[Node]  # Any of these will do.
    preferred: frozenset[Node] = frozenset()
    failed_on: list[Node] = field(default_factory=list)


@dataclass
class Failure:
    cause: str
    raised: bool = False  # True if the call itself raised, and False if a process was lost.


class Pool:
    """Ray can tie a task to one node but not to a set, so the choice among them is made here."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self.nodes = [
            Node(one["NodeID"], one["NodeManagerHostname"], int(one["Resources"].get("CPU", 0)))
            for one in ray.nodes()
            if one["Alive"]
        ]
        self.nodes.sort(key=lambda node: (node.host, node.id))
        self._lost: set[Node] = set()
        self._free = set(self.nodes)

    def map(self, function: Callable[..., Any], calls: Sequence[Call]) -> Iterator[Any]:
        """Yields the results in order. A call that no node could complete gives a `Failure`."""
        # The tasks reserve no CPU, since the job that is being analysed may hold them all.
        remote = self._ray.remote(num_cpus=0, max_retries=0)(function)
        results: dict[int, Any] = {}
        running: dict[Any, tuple[int, Node]] = {}
        waiting = list(range(min(WINDOW, len(calls))))
        for wanted in range(len(calls)):
            while wanted not in results:
                held, waiting = sorted(waiting), []
                for at in held:
                    if self._lost and calls[at].nodes <= self._lost:
                        results[at] = _lost_with(calls[at].nodes)
                    elif node := self._choose(calls[at]):
                        running[self._start(remote, calls[at], node)] = at, node
                    else:
                        waiting.append(at)
                for task in self._finished(list(running)):
                    at, node = running.pop(task)
                    result = self._result(task, calls[at], node)
                    if isinstance(result, Failure) and _is_worth_retrying(calls[at], result):
                        waiting.append(at)
                    else:
                        results[at] = result
            yield results.pop(wanted)
            if wanted + WINDOW < len(calls):
                waiting.append(wanted + WINDOW)

    def _choose(self, call: Call) -> Node | None:
        if not self._free:
            return None
        nodes = call.preferred.difference(self._lost, call.failed_on) or call.nodes
        if call.failed_on:
            nodes = nodes.difference(self._lost, call.failed_on) or nodes
        free = self._free & nodes
        return min(free, key=lambda node: node.running) if free else None

    def _start(self, remote: Any, call: Call, node: Node) -> Any:
        node.running += 1
        if node.running >= min(node.cpus, MOST_CALLS_PER_NODE):
            self._free.discard(node)
        there = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node.id, False)
        return remote.options(scheduling_strategy=there).remote(*call.arguments)

    def _finished(self, tasks: list[Any]) -> list[Any]:
        if not tasks:
            return []
        self._ray.wait(tasks)
        done: list[Any] = self._ray.wait(tasks, num_returns=len(tasks), timeout=0)[0]
        return done

    def _result(self, task: Any, call: Call, node: Node) -> Any:
        node.running -= 1
        if node not in self._lost:
            self._free.add(node)
        errors = self._ray.exceptions
        try:
            return self._ray.get(task)
        except errors.RayTaskError as error:
            call.failed_on.append(node)
            last_line = str(error.cause).strip().rpartition("\n")[2]
            return Failure(f"{node.host} raised {type(error.cause).__name__}: {last_line}", True)
        except errors.RayError as error:
            if self._is_lost(node, error):
                return _lost_with(frozenset([node]))
            call.failed_on.append(node)
            return Failure(f"Ray's worker on {node.host} ended with {type(error).__name__}")

    def _is_lost(self, node: Node, error: Exception) -> bool:
        errors = self._ray.exceptions
        if node not in self._lost and (
            isinstance(error, errors.NodeDiedError | errors.TaskUnschedulableError)
            or not any(one["Alive"] and one["NodeID"] == node.id for one in self._ray.nodes())
        ):
            self._lost.add(node)
            self._free.discard(node)
            print(printable(f"tracewick: lost the Ray node on {node.host}"), file=sys.stderr)
        return node in self._lost


def _lost_with(nodes: frozenset[Node]) -> Failure:
    others = ", as were all others that have it" if len(nodes) > 1 else ""
    return Failure(f"the Ray node on {min(node.host for node in nodes)} was lost{others}")


def _is_worth_retrying(call: Call, failure: Failure) -> bool:
    return not failure.raised and len(call.failed_on) < ATTEMPTS
