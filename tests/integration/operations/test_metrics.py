"""/metrics and the sample alerts, judged by Prometheus's own tool."""

import re
import subprocess

import pytest
import yaml

from support.daemon import REPOSITORY

ALERTS = REPOSITORY / "deploy/prometheus/alerts.yaml"
# The series, each with its value by the minute, that must set off each alert.
TROUBLE = {
    "LanceCommitdDown": {'up{job="lance-commitd"}': "0x20"},
    "LanceCommitdCommitsFailing": {'lance_commitd_refusals_total{reason="unavailable"}': "0+1x20"},
    "LanceCommitdTableDamaged": {
        'lance_commitd_requests_total{reason="table_damaged"}': "0x15 1x5"
    },
    "LanceCommitdSlowCommits": {
        'lance_commitd_commit_duration_seconds_bucket{le="5"}': "0+90x20",
        'lance_commitd_commit_duration_seconds_bucket{le="10"}': "0+100x20",
        'lance_commitd_commit_duration_seconds_bucket{le="+Inf"}': "0+100x20",
    },
    "LanceCommitdOverloaded": {'lance_commitd_connections_dropped_total{cause="memory"}': "0+1x20"},
    "LanceCommitdLargeManifests": {
        'lance_commitd_manifest_size_bytes_bucket{le="10000000"}': "0x20",
        'lance_commitd_manifest_size_bytes_bucket{le="100000000"}': "0+5x20",
        'lance_commitd_manifest_size_bytes_bucket{le="+Inf"}': "0+5x20",
    },
    "LanceCommitdUpkeepBehind": {'lance_commitd_upkeep_due_tables{work="compact"}': "11x20"},
    "LanceCommitdBypassed": {
        'lance_commitd_outside_versions_total{breaks_policy="false"}': "0x15 1x5"
    },
    "LanceCommitdPolicyBypassed": {
        'lance_commitd_outside_versions_total{breaks_policy="true"}': "0x15 1x5"
    },
}


@pytest.fixture
def promtool(program):
    def run(*args, stdin=""):
        command = [program("promtool"), *args]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def test_metrics_count_what_happened(start_daemon, promtool):
    daemon = start_daemon()
    table = daemon.table()
    table.create({"id": [1]})
    files = [table.write_file({"id": [2]})]
    table.commit("append", files=files, dry_run=True).ok()
    table.commit("append", files=files, key="k").ok()
    assert table.commit("append", files=files, key="k").ok()["replayed"]
    table.commit("append", files=["missing.lance"]).refused("file_mismatch")

    manifests = [name for name in table.objects() if name.endswith(".manifest")]
    manifest_bytes = sum(len(table.warehouse.read(f"{table.path}/{name}")) for name in manifests)
    expected = {
        'commits_total{operation="create"}': 1,
        'commits_total{operation="append"}': 1,
        "replays_total": 1,
        'refusals_total{reason="file_mismatch"}': 1,
        'requests_total{reason="file_mismatch"}': 1,
        "commit_duration_seconds_count": 4,
        'group_size_bucket{le="1"}': 2,
        "manifest_size_bytes_sum": manifest_bytes,
        "queue_depth": 0,
    }
    assert {series: daemon.metric(series) for series in expected} == expected
    assert daemon.metric('storage_calls_total{verb="create"}') >= 2
    assert 0 < daemon.metric("commit_duration_seconds_sum") < 120

    page = daemon.client.get("/metrics").text
    assert table.id not in page
    promtool("check", "metrics", stdin=page)


def test_every_metric_is_documented(disk_daemon):
    names = re.findall(r"# TYPE lance_commitd_(\w+)", disk_daemon.client.get("/metrics").text)
    manual = (REPOSITORY / "docs/operations.md").read_text()
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_each_alert_fires_on_its_own_trouble_only(disk_daemon, promtool, tmp_path):
    promtool("check", "rules", ALERTS)
    [group] = yaml.safe_load(ALERTS.read_text())["groups"]
    assert [rule["alert"] for rule in group["rules"]] == list(TROUBLE)
    page = disk_daemon.client.get("/metrics").text

    tests = []
    for alert, inputs in TROUBLE.items():
        assert all(series in page for series in inputs if series.startswith("lance_"))
        firing = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "20m",
            "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}],
        }
        series = [{"series": name, "values": values} for name, values in inputs.items()]
        tests.append({"interval": "1m", "input_series": series, "promql_expr_test": [firing]})
    cases = tmp_path / "cases.yaml"
    cases.write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("test", "rules", cases)
