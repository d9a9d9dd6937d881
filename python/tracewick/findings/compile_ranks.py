"""Where the ranks of one job compiled differently."""

from __future__ import annotations

from tracewick.text.compiling import time_of
from tracewick.text.layout import counted, grouped
from tracewick.text.ranks import rank_list

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick._core import Row, Tables


def _count(rows: list[Row]) -> str:
    if not rows:
        return "not compiled"
    failed = sum(bool(row["failure"]) for row in rows)
    return counted(len(rows), "compilation") + (f", {failed:,} failed" if failed else "")


def _shapes(rows: list[Row]) -> str:
    return "; ".join(sorted({row["shape"] or "unknown" for row in rows}))


def _cache(rows: list[Row]) -> str:
    results = sorted(row["cache"] for row in rows)
    if results[0] == results[-1]:
        return str(results[0])
    return ", ".join(f"{results.count(result):,} {result}" for result in dict.fromkeys(results))


# The first that differs is reported, since the later ones follow from it.
ASPECTS = {"graphs": _count, "shapes": _shapes, "cache": _cache}


def _variants(rows: list[Row], ranks: list[int]) -> Iterator[Row]:
    by_rank = {own[0]["rank"]: own for own in grouped(rows, "rank")}
    for kind, describe in ASPECTS.items():
        variants: dict[str, list[int]] = {}
        for rank in ranks:
            variants.setdefault(describe(by_rank.get(rank, [])), []).append(rank)
        if len(variants) > 1:
            for variant, alike in sorted(variants.items(), key=lambda item: -len(item[1])):
                yield {
                    **{key: rows[0][key] for key in ("function", "file", "line")},
                    "kind": kind,
                    "variant": variant,
                    "ranks": rank_list(alike),
                    "total_ns": max(time_of(by_rank.get(rank, [])) for rank in alike),
                }
            return
        # An unfinished compilation has no shape or cache result yet.
        if any(row["open"] for row in rows):
            return


def differences(tables: Tables) -> list[Row]:
    """The `compile_differences` table."""
    ranks = sorted({row["rank"] for row in tables["processes"]} - {None})
    if len(ranks) < 2:
        return []
    # Hosts may keep the same program in different folders.
    rows = [
        {**row, "file_name": row["file"].rpartition("/")[2]}
        for row in tables["compilations"]
        if row["rank"] is not None
    ]
    functions = grouped(rows, "function", "file_name", "line")
    return [variant for same in functions for variant in _variants(same, ranks)]
