"""`./dev bench [SUITE...]`"""

import argparse
import platform
import tempfile
from pathlib import Path

from bench import (
    against,
    budget,
    causes,
    commands,
    compiling,
    distortion,
    dumps,
    extras,
    gpu_capture,
    guard,
    history,
    importing,
    instructions,
    memory,
    nsight,
    overhead,
    ranks,
    sampler,
    soak,
    tables,
    thousand_ranks,
    viewing,
)

SUITES = {
    "calls": overhead.calls,
    "instructions": instructions.instructions,
    "tiny_ops": overhead.tiny_ops,
    "decode": overhead.decode,
    "sampler": sampler.sampler,
    "marks": overhead.marks,
    "compile": compiling.compile_time,
    "start": commands.start_and_exit,
    "report": commands.report,
    "hta": importing.beside_hta,
    "scale": importing.scale,
    "gzip": importing.gzipped,
    "nsight": nsight.nsight,
    "collective": ranks.collective,
    "status": ranks.status,
    "small_all_reduce": guard.small_all_reduce,
    "gpu": gpu_capture.throughput,
    "view": viewing.view,
    "tables": tables.slices,
    "thousand_ranks": thousand_ranks.thousand_ranks,
    "dumps": dumps.dumps,
    "history": history.history,
    "extras": extras.extras,
    "memory": memory.memory,
    "budget": budget.programs,
    "budget_of_sources": budget.sources,
    "budget_of_gpus": budget.gpus,
    "causes": causes.causes,
    "causes_in_budget": causes.causes_in_budget,
    "distortion": distortion.distortion,
    "healthy": causes.healthy,
    "stakes": causes.stakes,
    "soak": soak.soak,
    "against": against.against,
}
ONLY_BY_NAME = ("causes_in_budget", "healthy", "stakes", "soak", "against")

parser = argparse.ArgumentParser(prog="./dev bench")
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
parser.add_argument("--rounds", type=int, default=7, help="how often to repeat a measurement")
options = parser.parse_args()
if unknown := set(options.suites) - set(SUITES):
    parser.error(f"there is no suite {unknown.pop()}")

for name in options.suites or [name for name in SUITES if name not in ONLY_BY_NAME]:
    print(f"\n## {name} (Python {platform.python_version()})", flush=True)
    with tempfile.TemporaryDirectory(prefix="tracewick-bench-") as scratch:
        SUITES[name](Path(scratch), options.rounds)
