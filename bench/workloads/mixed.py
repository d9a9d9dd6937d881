"""Kinds of work that a tracer slows very differently. Each part takes a few milliseconds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import nn

from bench.workloads import tiny_ops

torch.set_num_threads(1)
vector = torch.ones(8)
matrix = torch.ones(384, 384)
model = nn.Sequential(*(nn.Sequential(nn.Linear(32, 32), nn.GELU()) for _ in range(6)))


def _clip(value: int) -> int:
    return value if value < 100 else 100


def _fib(n: int) -> int:
    return n if n < 2 else _fib(n - 1) + _fib(n - 2)


def _pairs(count: int) -> Iterator[tuple[int, int]]:
    for number in range(count):
        yield number, number & 3


@dataclass(order=True)
class _Word:
    length: int
    text: str

    def cleaned(self) -> str:
        return self.text.strip().lower()


def tiny_calls() -> None:
    for number in range(60_000):
        _clip(number)


def recursion() -> None:
    _fib(23)


def generators() -> None:
    sum(number for number, kind in _pairs(30_000) if kind)


def objects() -> None:
    for word in sorted(_Word(number * 7919 % 1009, " Word ") for number in range(1200)):
        word.cleaned()


def plain_loop() -> None:
    total = 0
    for number in range(60_000):
        total += number * number % 7


def tiny_operators() -> None:
    for _ in range(1000):
        (vector * vector).sum()


def small_model() -> None:
    for _ in range(8):
        model(matrix[:4, :32]).sum().backward()


def large_operators() -> None:
    for _ in range(2):
        matrix @ matrix


def training_step() -> None:
    tiny_ops.work(1)


PROGRAMS = {
    "calls and a loop": (tiny_calls, plain_loop),
    "Python of all kinds": (tiny_calls, recursion, generators, objects, plain_loop),
    "operators": (tiny_operators, small_model, large_operators),
    "training and Python": (training_step, objects, plain_loop),
    "everything": (
        tiny_calls,
        generators,
        plain_loop,
        tiny_operators,
        small_model,
        large_operators,
    ),
}
