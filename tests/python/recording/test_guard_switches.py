"""How the guard is switched on. tests/python/guard has the jobs that it guards."""

import importlib.util
import os

import pytest

import tracewick as package


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--guard-cap", "5min"], "needs --guard-timeouts"),
        (["--guard-timeouts", "--guard-cap", "300"], "not a duration"),
        (["--guard-timeouts", "--guard-cap", "15000000000s"], "not a duration"),
        (["--guard-timeouts", "--guard-cap", "100000s"], "at most 1440min"),
        (["--guard-timeouts", "--guard-fudge", "0.5"], "not a percentage"),
        (["--guard-timeouts", "--guard-fudge", "-5%"], "not a percentage"),
    ],
)
def test_wrong_limits_are_refused(tracewick, options, complaint):
    assert complaint in tracewick("run", *options, "--", "true", status=2).stderr


def test_a_number_without_a_unit_is_refused():
    with pytest.raises(ValueError, match="not a duration"):
        package.guard_timeouts(cap=60)


@pytest.mark.parametrize("wrong", ["TRACEWICK_GUARD_TIMEOUTS", "TRACEWICK_GUARD_CAP"])
def test_a_wrong_variable_costs_one_warning(python, wrong):
    variables = {**os.environ, "TRACEWICK_GUARD_TIMEOUTS": "1", wrong: "much"}
    result = python("print('ran')", env=variables)
    assert result.stdout == "ran\n" and result.stderr.count("not guarded") == 1


def test_the_variables_are_switches_that_flags_undo(python, record):
    source = """
        import tracewick
        with tracewick.phase("load"):
            print(tracewick.job.guard._limits is not None)
    """

    def seen(result):
        return result.stdout == "True\n", "load took" in result.stderr

    on, off = (
        {**os.environ, "TRACEWICK_GUARD_TIMEOUTS": value, "TRACEWICK_LOG_COMPILE": value}
        for value in "10"
    )
    assert seen(python(source, env=on)) == (True, True)
    assert seen(python(source, env=off)) == (False, False)
    undone = record(source, "--no-guard-timeouts", "--no-log-compile", env=on)
    assert seen(undone.result) == (False, False)


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
def test_run_guards_every_rank(record):
    source = """
        import datetime, os, time
        import torch, torch.distributed as dist

        def step(graph, _):
            metadata = {"time_saved_ns": 10**10}
            torch._dynamo.utils.get_chromium_event_logger().log_instant_event(
                "fx_graph_cache_hit", 0, metadata)
            return graph.forward

        torch.compile(lambda x: x + 1, backend=step)(torch.ones(1))  # Not in a job yet.
        child = os.fork()
        store = f"file://{os.getcwd()}/store"
        dist.init_process_group("gloo", store, world_size=2, rank=int(not child))
        group = dist.new_group()
        torch.compile(lambda x: x + 2, backend=step)(torch.ones(1))
        dist.all_reduce(torch.ones(1), group=group)
        dist.destroy_process_group()
        if child:
            assert os.waitpid(child, 0)[1] == 0
    """
    log = record(
        source, "--guard-timeouts", "--guard-fudge", "50%", "--max-depth", "1"
    ).result.stderr
    assert log.count("extended by") == log.count("extended by 15.0 s") == 2
