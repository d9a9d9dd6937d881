"""Settings under which hypothesis draws the same examples on every run."""

from hypothesis import HealthCheck, settings

seeded = settings(
    max_examples=100,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
