"""Writes Python's types for the tables, from the row structs of the installed `_core`."""

import keyword
import sys
from pathlib import Path

from tracewick import _core

OUTPUT = Path(__file__).resolve().parent.parent / "python/tracewick/report/model/tables.py"
HEAD = """\
\"\"\"The tables' types. Run tools/generate_tables.py after changing a row's struct in C++.\"\"\"

from typing import TypedDict, final
"""


def _typed_dict(name: str, fields: dict[str, str]) -> str:
    if any(map(keyword.iskeyword, fields)):
        items = "".join(f'        "{key}": {kind},\n' for key, kind in fields.items())
        return f'{name} = TypedDict(\n    "{name}",\n    {{\n{items}    }},\n)\n'
    items = "".join(f"    {key}: {kind}\n" for key, kind in fields.items())
    return f"@final\nclass {name}(TypedDict):\n{items}"


def source() -> str:
    types: dict[str, dict[str, str]] = {}
    for document, tables in _core.schemas().items():
        for row, columns in tables.values():
            types[row] = {key: f"{kind} | None" if null else kind for key, kind, null in columns}
        types[document] = {table: f"list[{row}]" for table, (row, _) in tables.items()}
    return "\n\n".join([HEAD, *(_typed_dict(name, fields) for name, fields in types.items())])


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        OUTPUT.write_text(source())
    elif OUTPUT.read_text() != source():
        sys.exit(f"{OUTPUT} is out of date; run {sys.argv[0]}")
