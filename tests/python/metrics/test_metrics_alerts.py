"""The manual's rules, in promtool and in a real Prometheus."""

import contextlib
import json
import os
import re
import socket
import urllib.parse
import urllib.request

from scraping import MANUAL, OBEDIENT, PATIENCE_SECONDS, RULES, eventually, program, promtool

JOB = {"instance": "node", "trace": "t"}
# A minute for each value, for half an hour.
HEALTHY = {
    "updated_timestamp_seconds": "0+60x30",
    "trace_readable": "1x30",
    "job_running": "1x30",
    "job_failed": "0x30",
    "process_running": "1x30",
    "stalled_seconds": "1x30",
    "recent_step_seconds": "2.1x30",
    "median_step_seconds": "2x30",
}
ENDED = {"updated_timestamp_seconds": "0x30", "job_running": "0x30", "process_running": "0x30"}
UNWATCHED = {"JobUnwatched": "The figures of t are stale or missing"}
# What differs from a healthy job, and the alerts after 20 minutes.
CASES = {
    "healthy": ({}, {}),
    "hung": ({"stalled_seconds": "0+60x30"}, {"JobStalled": "t has stood still for 20m 0s"}),
    "saving a checkpoint": ({"stalled_seconds": "1x16 60+60x3 1x9"}, {}),
    "slow": (
        {"recent_step_seconds": "2x4 3x25"},
        {"JobSlowedDown": "t takes 1.50 times its usual step time"},
    ),
    "slow for a moment": ({"recent_step_seconds": "2x15 3x5 2x8"}, {}),
    "ended well on slow steps": (
        {**ENDED, "stalled_seconds": "0x30", "recent_step_seconds": "3x30"},
        {},
    ),
    "died": ({**ENDED, "job_failed": "1x30"}, {"JobFailed": "t has failed"}),
    "restarting": ({"job_failed": "0x19 1 0x9"}, {}),
    "writer killed": ({"updated_timestamp_seconds": "0x30"}, UNWATCHED),
    "unreadable": ({"trace_readable": "0x30", "job_running": "_x30"}, UNWATCHED),
}


def series(name, values):
    is_of_job = name.startswith(("updated", "trace", "job"))
    labels = JOB if is_of_job else {**JOB, "rank": "0"}
    spelled = ",".join(f'{label}="{text}"' for label, text in labels.items())
    return {"series": f"tracewick_{name}{{{spelled}}}", "values": values}


def test_each_rule_fires_in_its_own_case_only(tmp_path):
    def expected(alert, firing):
        one = {"exp_labels": JOB, "exp_annotations": {"summary": firing.get(alert)}}
        return {
            "eval_time": "20m",
            "alertname": alert,
            "exp_alerts": [one] if alert in firing else [],
        }

    alerts = re.findall(r"- alert: (\w+)", RULES)
    assert set(alerts) == {alert for _, firing in CASES.values() for alert in firing}
    tests = [
        {
            "name": name,
            "interval": "1m",
            "input_series": [series(*one) for one in {**HEALTHY, **changes}.items()],
            "alert_rule_test": [expected(alert, firing) for alert in alerts],
        }
        for name, (changes, firing) in CASES.items()
    ]
    (tmp_path / "rules.yml").write_text(RULES)
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": tests}))
    promtool("check", "rules", "rules.yml", cwd=tmp_path)
    promtool("test", "rules", "cases.yml", cwd=tmp_path)


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{one.getsockname()[1]}" for one in sockets]


def test_prometheus_alerts_on_a_job_that_hangs(start, keep, spawn, tracewick, tmp_path):
    programs = program("node_exporter"), program("prometheus")
    exporter, server = free_addresses(2)
    (tmp_path / "textfiles").mkdir()
    assert RULES.count("> 300") == 1
    (tmp_path / "rules.yml").write_text(RULES.replace("> 300", "> 3"))
    settings = {
        "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [{"job_name": "node", "static_configs": [{"targets": [exporter]}]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    servers = [
        spawn(
            programs[0],
            f"--web.listen-address={exporter}",
            "--web.disable-exporter-metrics",
            "--collector.disable-defaults",
            "--collector.textfile",
            "--collector.textfile.directory=textfiles",
        ),
        spawn(
            programs[1],
            f"--web.listen-address={server}",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
        ),
    ]
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def query(expression):
        assert all(process.poll() is None for process in servers)
        address = f"http://{server}/api/v1/query?query={urllib.parse.quote(expression)}"
        with contextlib.suppress(OSError), without_proxy.open(address, timeout=30) as answer:
            return [row["metric"] for row in json.load(answer)["data"]["result"]]
        return None

    # A rank that has ended well, with the same name in another folder and other labels.
    (tmp_path / "done.py").write_text("import tracewick\ntracewick.step()")
    tracewick("run", "-o", "old/job.wick", "done.py", env={**os.environ, "RANK": "0"})
    keep("old/job.wick", "textfiles/old.prom")
    start(OBEDIENT)
    writer = keep(file="textfiles/job.prom")

    eventually(lambda: len(query("tracewick_steps_total > 0") or []) == 2)
    (share,) = re.findall(r"```promql\n(.*?)```", MANUAL, re.S)
    eventually(lambda: query(share))
    assert query("node_textfile_scrape_error == 0")
    firing = 'ALERTS{alertstate="firing"}'
    eventually(lambda: query(firing) == [])

    (tmp_path / "hang").touch()
    (alert,) = eventually(lambda: query(firing))
    assert (alert["alertname"], alert["trace"]) == ("JobStalled", str(tmp_path / "job.wick"))

    (tmp_path / "end").touch()
    assert writer.wait(PATIENCE_SECONDS) == 0
    eventually(lambda: query(firing) == [])
