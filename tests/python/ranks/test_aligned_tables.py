"""The event tables are on the report's clock, whole or cut."""

import pytest
from nccl_job import NcclJob

pytest.importorskip("duckdb")
parquet = pytest.importorskip("pyarrow.parquet")

SPREAD = """
    SELECT count(*) AS ranks,
           max(s.start_ns + s.duration_ns) - min(s.start_ns + s.duration_ns) AS ns
    FROM slices s
    JOIN collective_calls USING (rank, start_ns)
    JOIN slices mark ON (mark.rank, mark.name) = (s.rank, 'ProfilerStep#5')
    JOIN steps ON (steps.rank, steps.start_ns) = (mark.rank, mark.start_ns)
    WHERE s.category = 'kernel' AND s.step = 5"""


def test_a_skewed_clock_is_corrected(tracewick, tmp_path):
    job = NcclJob(2)
    for _ in job.steps(20):
        job.python(1, "decode", 1000)
        job.collective()
    folder = job.write(tmp_path / "job", clocks={1: (7e6, 0)})
    (spread,) = tracewick.json("query", folder, SPREAD)
    assert spread["ranks"] == 2 and spread["ns"] < 100_000

    tracewick("export", folder, "-o", "out.parquet", "--steps", "5", "--ranks", "1")
    whole = tracewick.json("query", folder, "SELECT * FROM steps WHERE rank = 1 AND step = 5")
    assert parquet.read_table(tmp_path / "out.parquet/steps.parquet").to_pylist() == whole
