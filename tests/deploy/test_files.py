"""What can be checked of the deploy files without a container engine."""

import re
import shutil
import subprocess

import pytest
import yaml

from tests.deploy.programs import DEPLOY, ROOT, find, run
from tidemix.settings import load

ALERTS = [
    rule["alert"]
    for group in yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
    for rule in group["rules"]
    if "alert" in rule
]
CASES = ROOT / "tests/deploy/alert_cases.yml"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]


def test_promtool_accepts_the_configuration_and_the_rules():
    run("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")


def test_alerts_fire_when_they_should_and_only_then():
    run("promtool", "test", "rules", CASES)


def test_every_alert_has_a_case_that_fires_it_and_a_runbook_entry():
    tests = yaml.safe_load(CASES.read_text())["tests"]
    fired = {c["alertname"] for test in tests for c in test["alert_rule_test"] if c["exp_alerts"]}
    entries = re.findall(r"^### (Tidemix\w+)$", (ROOT / "docs/operators.md").read_text(), re.M)
    assert fired == set(ALERTS)
    assert entries == ALERTS


def test_compose_accepts_the_file():
    compose = ["docker-compose"] if shutil.which("docker-compose") else [find("docker"), "compose"]
    if subprocess.run([*compose, "version"], capture_output=True).returncode:
        pytest.skip("Docker Compose is not installed")
    run(*compose, "--file", DEPLOY / "compose.yaml", "config", "--quiet")


def test_compose_publishes_on_loopback_only_and_mounts_files_that_exist():
    for service in SERVICES.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        for volume in service.get("volumes", []):
            assert not volume.startswith(".") or (DEPLOY / volume.split(":")[0]).exists()


def test_prometheus_scrapes_every_worker_of_the_compose_file():
    [job] = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    workers = [name for name, service in SERVICES.items() if "run" in service.get("command", [])]
    assert job["static_configs"] == [{"targets": [f"{name}:9464" for name in workers]}]


def test_the_settings_in_the_image_and_the_compose_file_are_accepted(monkeypatch):
    image = re.findall(r"(TIDEMIX_\w+)=(\S+)", (DEPLOY / "Dockerfile").read_text())
    for name, value in (dict(image) | SERVICES["worker-1"]["environment"]).items():
        monkeypatch.setenv(name, value)
    settings = load(SERVICES["worker-1"]["command"][-1:])
    assert (settings.http.host, settings.worker.id) == ("0.0.0.0", "worker-1")


def test_the_manifests_give_each_pod_its_name_as_worker_id(monkeypatch):
    objects = {
        item["kind"]: item
        for item in yaml.safe_load_all(run("kubectl", "kustomize", DEPLOY / "kubernetes"))
    }
    [container] = objects["StatefulSet"]["spec"]["template"]["spec"]["containers"]
    [identity] = container["env"]
    assert identity["valueFrom"] == {"fieldRef": {"fieldPath": "metadata.name"}}
    for name, value in (objects["ConfigMap"]["data"] | {identity["name"]: "tidemix-0"}).items():
        monkeypatch.setenv(name, value)
    assert (load().worker.id, load().log.format) == ("tidemix-0", "json")
