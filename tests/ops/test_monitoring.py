import re
import runpy
import subprocess

import pytest
import yaml
from prometheus_client.metrics import MetricWrapperBase

from tests.ops.stack import alert_rules, dashboard, panel_queries, services
from tests.support import ROOT
from workers.observability import metrics

RULE_TESTS = sorted((ROOT / "ops/prometheus/tests").glob("*.yml"))
METRICS = [value.describe()[0].name for value in vars(metrics).values() if isinstance(value, MetricWrapperBase)]


def read_yaml(path):
    return yaml.safe_load((ROOT / path).read_text())


def test_promtool_accepts_the_configuration_and_the_rules_pass_their_tests():
    for arguments in (["check", "config", ROOT / "ops/prometheus/prometheus.yml"], ["test", "rules", *RULE_TESTS]):
        done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_is_tested_both_firing_and_quiet():
    checks = [check for file in RULE_TESTS for test in read_yaml(file)["tests"] for check in test["alert_rule_test"]]
    tested = {(check["alertname"], "exp_alerts" in check) for check in checks}
    assert tested == {(rule["alert"], fires) for rule in alert_rules() for fires in (True, False)}


def test_every_alert_and_metric_is_documented():
    manual = (ROOT / "docs/operate/monitoring.md").read_text()
    assert re.findall(r"^\| `(Nearkin\w+)`", manual, re.MULTILINE) == [rule["alert"] for rule in alert_rules()]
    assert not [name for name in METRICS if f"`{name}" not in manual]


def test_every_metric_is_on_a_panel_or_in_an_alert():
    used = " ".join(panel_queries() + [rule["expr"] for rule in alert_rules()])
    assert not [name for name in METRICS if name not in used]


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # the classic format loads in every Grafana
def test_the_committed_dashboard_is_what_the_script_builds():
    built = runpy.run_path(str(ROOT / "ops/grafana/build.py"))["build"]()
    assert (ROOT / "ops/grafana/dashboards/nearkin.json").read_text() == built + "\n"


def test_encoding_latency_and_throughput_are_the_first_row():
    assert [panel["title"] for panel in dashboard()["panels"] if panel["gridPos"]["y"] == 1] == [
        "Encoding latency",
        "Throughput",
    ]


def test_grafana_is_provisioned_with_the_dashboard_and_its_prometheus():
    (source,) = read_yaml("ops/grafana/provisioning/datasources/prometheus.yml")["datasources"]
    assert {panel["datasource"]["uid"] for panel in dashboard()["panels"] if "targets" in panel} == {source["uid"]}
    assert source["url"] == f"http://prometheus:{services()['prometheus']['ports'][0]['target']}"
    assert source["jsonData"]["timeInterval"] == read_yaml("ops/prometheus/prometheus.yml")["global"]["scrape_interval"]
    (provider,) = read_yaml("ops/grafana/provisioning/dashboards/nearkin.yml")["providers"]
    mounted = {volume["target"]: volume["source"] for volume in services()["grafana"]["volumes"]}
    assert mounted[provider["options"]["path"]] == str(ROOT / "ops/grafana/dashboards")
