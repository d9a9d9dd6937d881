"""Runs clang-tidy on all cores. Usage: run_clang_tidy.py BUILD_FOLDER [FILE...]"""

import importlib.util
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ADAPTERS = set(ROOT.glob("src/sources/torch/adapters/*.cpp"))
# The build passes flags that only GCC knows, and GCC 12's std::stable_sort calls deprecated code.
TOLERANT = [
    "--extra-arg=-Wno-deprecated-declarations",
    "--extra-arg=-Wno-unknown-warning-option",
    "--extra-arg=-Wno-ignored-optimization-argument",
]


def adapter_flags() -> list[str]:
    """The adapters are built at run time, so the build folder knows nothing of them."""
    torch = importlib.util.find_spec("torch")
    assert torch and torch.origin, "linting the adapter needs torch's headers"
    headers = Path(torch.origin).parent / "include"
    vendors = sorted(headers.parent.parent.glob("nvidia/*/include"))
    vendors.append(headers.parent.parent / "triton/backends/nvidia/include")
    includes = (f"-isystem{folder}" for folder in (headers, *vendors))
    return ["--", "-std=c++20", "-DNDEBUG", f"-I{ROOT / 'src'}", *includes]


def complaints(build: Path, file: Path) -> str:
    flags = adapter_flags() if file in ADAPTERS else ["-p", str(build)]
    command = [
        "clang-tidy",
        "--quiet",
        f"--config-file={ROOT / '.clang-tidy'}",
        *TOLERANT,
        str(file),
        *flags,
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.stdout + result.stderr if result.returncode else ""


def main(build: Path, chosen: list[Path]) -> str | None:
    commands = json.loads((build / "compile_commands.json").read_text())
    built = {Path(command["file"]) for command in commands} | ADAPTERS
    single = [file for top in ("src", "tests") for file in (ROOT / top).rglob("*.cpp")]
    # A folder's files are built, and so linted, as one.
    folders = [file for file in built if "Unity" in file.parts]
    ours = sorted(folders, key=lambda file: -file.stat().st_size) + [
        file for file in single if file in built
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return "".join(pool.map(lambda file: complaints(build, file), chosen or ours)) or None


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), [Path(file).resolve() for file in sys.argv[2:]]))
