import pytest
from bench import derived_ranks
from nccl_job import NcclJob


@pytest.fixture(scope="session")
def derive(tmp_path_factory):
    """Takes a folder and a number of ranks, and gives the file of each."""
    real = derived_ranks.record(tmp_path_factory.mktemp("scale") / "real", steps=12)
    return lambda folder, ranks: derived_ranks.derive(real, folder, ranks)


@pytest.fixture(scope="session")
def write_imports():
    """Kineto's files of four GPU ranks, of which rank 2 is late in `decode`."""
    job = NcclJob(4)
    for _ in job.steps(10):
        for rank in job.everyone:
            job.kernel(rank, "gemm", 1000)
        job.python(2, "decode", 5000)
        job.collective()
    return lambda folder: job.write(folder, {3: (3_000_000, 0)})
