"""Where the ranks of one job compiled differently."""

from __future__ import annotations

from tracewick.report.findings.compilations import time_of
from tracewick.report.model.ranks import rank_list
from tracewick.report.model.rows import grouped, ranks_of
from tracewick.wording import counted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.model.tables import CompilationRow, CompileDifferenceRow, Report


def _count(rows: list[CompilationRow]) -> str:
    if not rows:
        return "not compiled"
    failed = sum(bool(row["failure"]) for row in rows)
    return counted(len(rows), "compilation") + (f", {failed:,} failed" if failed else "")


def _shapes(rows: list[CompilationRow]) -> str:
    return "; ".join(sorted({row["shape"] or "unknown" for row in rows}))


def _cache(rows: list[CompilationRow]) -> str:
    results = sorted(row["cache"] for row in rows)
    if results[0] == results[-1]:
        return results[0]
    return ", ".join(f"{results.count(result):,} {result}" for result in dict.fromkeys(results))


# Only the first aspect that differs is reported, since differences in later ones follow from it.
ASPECTS = {"graphs": _count, "shapes": _shapes, "cache": _cache}


def _variants(rows: list[CompilationRow], ranks: list[int]) -> Iterator[CompileDifferenceRow]:
    by_rank = {own[0]["rank"]: own for own in grouped(rows, lambda row: row["rank"])}
    for kind, describe in ASPECTS.items():
        variants: dict[str, list[int]] = {}
        for rank in ranks:
            variants.setdefault(describe(by_rank.get(rank, [])), []).append(rank)
        if len(variants) > 1:
            for variant, alike in sorted(variants.items(), key=lambda item: -len(item[1])):
                yield {
                    "function": rows[0]["function"],
                    "label": rows[0]["label"],
                    "file": rows[0]["file"],
                    "line": rows[0]["line"],
                    "kind": kind,
                    "variant": variant,
                    "ranks": rank_list(alike),
                    "total_ns": max(time_of(by_rank.get(rank, [])) for rank in alike),
                }
            return
        # An unfinished compilation has no shape or cache result yet.
        if any(row["open"] for row in rows):
            return


def differences(tables: Report) -> list[CompileDifferenceRow]:
    """The `compile_differences` table."""
    ranks = sorted(ranks_of(tables["processes"]))
    if len(ranks) < 2:
        return []
    rows = [row for row in tables["compilations"] if row["rank"] is not None]
    # Hosts may keep the same program in different folders.
    functions = grouped(
        rows, lambda row: (row["function"], row["file"].rpartition("/")[2], row["line"])
    )
    return [variant for same in functions for variant in _variants(same, ranks)]
