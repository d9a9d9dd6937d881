"""Sentences on the line that leaks."""

from __future__ import annotations

from tracewick.report.findings.claims import MOST_NAME
from tracewick.report.findings.holders import place_of
from tracewick.report.findings.stakes import code_in
from tracewick.report.model.rows import grouped
from tracewick.wording import byte_size, capitalized, located, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from tracewick.report.findings.stakes import Code
    from tracewick.report.model.tables import MemorySurvivorRow, Report

    Leak = tuple[str, Code | None]  # A sentence, and the code that it blames.

# The lines that are named must account for this much of the growth.
EXPLAINED = 0.25
GRAPHS_SHARE = 0.25
SECOND_LEAK = 0.3
# The interpreter's own caches keep a few objects of any line.
FEWEST_STEPS_FOR_A_CLUE = 12
HEAPS = {"python": "Python objects", "numpy": "NumPy arrays"}
ON_HOST = ("cpu", *HEAPS)
DETACH = "Call .detach() or .item() on the result that you keep or add up"
LOOK_FOR_IT = (
    "Look for a leak: a tensor that is kept or summed without .detach() or .item(), or a list or "
    "cache that only grows."
)


class Survivors:
    """What some processes keep from step to step, on the host or on their GPUs."""

    def __init__(
        self, processes: Collection[int], on_gpu: bool, step_ns: float, tables: Report
    ) -> None:
        """For a process without steps, pass one second as `step_ns`."""
        self._step_seconds = step_ns / 1e9
        self._rows = [
            row
            for row in tables["memory_survivors"]
            if row["process"] in processes and (row["device"] not in ON_HOST) == on_gpu
        ]
        self._graphs = [row for row in tables["kept_graphs"] if row["process"] in processes]
        self.watched = {
            row["device"] for row in tables["memory_watches"] if row["process"] in processes
        }

    def _rate(self, rows: list[MemorySurvivorRow]) -> float:
        return sum(
            row["bytes_per_step"] or (row["bytes_per_second"] or 0) * self._step_seconds
            for row in rows
        )

    def _lines(self, rows: list[MemorySurvivorRow]) -> list[list[MemorySurvivorRow]]:
        """Groups the rows of all processes by line of code, the fastest-growing line first."""
        lines = grouped(
            rows, lambda row: (row["device"], row["category"], row["file"], row["line"])
        )
        return sorted(lines, key=self._rate, reverse=True)

    def _variable(self) -> str:
        row = self._graphs[0]
        function = located(shorten(row["name"], MOST_NAME), row["file"], 0)
        return f"`{shorten(row['variable'], MOST_NAME)}` in {function}"

    def leak(self, rate: float, unit: str, must_go_on: bool = False) -> Leak | None:
        """Finds the line that accounts for a growth of `rate` bytes per `unit`."""
        kept = [row for row in self._rows if not row["swelling"]]
        ongoing = [row for row in kept if row["ongoing"]]
        swelling = [row for row in self._rows if row["swelling"]]
        for rows in (ongoing, swelling, [] if must_go_on else kept):
            if rows and self._rate(rows) >= EXPLAINED * rate:
                text, row = self._sentence(rows, unit)
                return text + self._second_leak(rows, unit), code_in(row)
        if self._graphs:
            return (
                f"The leak is autograd's graph: {self._variable()} holds that of every step. "
                f"{DETACH} there."
            ), (self._graphs[0]["name"], self._graphs[0]["file"], None)
        return None

    def _second_leak(self, rows: list[MemorySurvivorRow], unit: str) -> str:
        first, *others = self._lines(rows)
        if first[0]["category"] == "activation" or first[0]["swelling"]:
            return ""
        others = [one for one in others if one[0]["name"] and one[0]["category"] != "activation"]
        if not others or self._rate(others[0]) < SECOND_LEAK * self._rate(first):
            return ""
        return (
            f" {capitalized(place_of(others[0][0]))} leaks too, by "
            f"{byte_size(self._rate(others[0]))} a {unit}."
        )

    def _kept_objects(self) -> list[list[MemorySurvivorRow]]:
        """The lines whose Python objects stay alive, however small they are."""
        return self._lines(
            [
                row
                for row in self._rows
                if row["device"] == "python"
                and row["ongoing"]
                and row["name"]
                and not row["swelling"]
                and (row["steps"] or FEWEST_STEPS_FOR_A_CLUE) >= FEWEST_STEPS_FOR_A_CLUE
            ]
        )

    def _sentence(self, rows: list[MemorySurvivorRow], unit: str) -> tuple[str, MemorySurvivorRow]:
        """Returns the sentence on the leak, and the row that it names."""
        line = self._lines(rows)[0]
        first, pace = line[0], f"{byte_size(self._rate(line))} a {unit}"
        place = place_of(first) or "a library"
        if first["swelling"]:
            what = {"python": "an object", "numpy": "an array"}.get(first["device"], "a tensor")
            return (
                f"The leak is {what} that {place} makes ever larger, by {pace}; it counts twice "
                "while it is copied. Keep a running result instead of all the data, or clear it "
                "regularly."
            ), first
        # Autograd's graph also keeps its inputs alive, so it is the cause of both leaks.
        in_graph = [row for row in rows if row["category"] == "activation"]
        if self._rate(in_graph) >= GRAPHS_SHARE * self._rate(line):
            keeper = f"{self._variable()} keeps" if self._graphs else "is kept"
            maker = self._lines(in_graph)[0][0]
            return (
                "The leak is autograd's graph of "
                f"{place_of(maker) or 'the model'}, which {keeper} with "
                f"{byte_size(self._rate(in_graph))} of activations a {unit}. {DETACH}, or compute "
                "it under torch.no_grad()."
            ), maker
        if first["device"] in HEAPS:
            return (
                f"The leak is the {HEAPS[first['device']]} that {place} makes: about {pace} "
                "stay alive. Bound the list, dictionary or cache that keeps them."
            ), first
        operator = f" with {first['operator']}" if first["name"] and first["operator"] else ""
        # A hook or a callee that stores tensors wraps them in Python objects, which reveal it.
        keepers = [
            place_of(one[0]) for one in self._kept_objects()[:1] if place_of(one[0]) != place
        ]
        keeper = f"most likely by {keepers[0]}" if keepers else "as in a list, a cache or a hook"
        return (
            f"The leak is the tensors that {place} makes{operator}: {pace} are kept, {keeper}; "
            ".detach() will not free them. Keep fewer, or reduce them to numbers first."
        ), first

    def clue(self) -> Leak:
        """Returns the best guess for growth on the host that no line accounts for."""
        if "python" not in self.watched:
            return LOOK_FOR_IT, None
        kinds = "Python objects or NumPy arrays"
        if "cpu" in self.watched:
            kinds = f"tensors, {kinds}"
        ongoing = [
            row for row in self._rows if row["ongoing"] and row["name"] and not row["swelling"]
        ]
        if tensors := [row for row in ongoing if row["device"] == "cpu"]:
            maker = self._lines(tensors)[0][0]
            return (
                "The likeliest leak is the small tensors that "
                f"{place_of(maker)} makes. They are kept, and hold "
                "autograd's nodes, or freed memory around them. Keep their .item() or .tolist() "
                "instead."
            ), code_in(maker)
        text = f"It is not in {kinds}, so a C library holds it"
        if not (objects := self._kept_objects()):
            return f"{text}. Look for its handles, images or files that are never closed.", None
        return (
            f"{text}, most likely for the objects that {place_of(objects[0][0])} "
            "makes, since those stay alive. Keep fewer of them, or close them."
        ), code_in(objects[0][0])
