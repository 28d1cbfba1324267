"""One deployment under load. The tests share it, and the last ones take it apart, so their order matters."""

import itertools
import json
import math
import re
import signal
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import pytest
from kafka import KafkaAdminClient, KafkaProducer

from nearkin import Client, Publisher
from tests.ops.stack import SECRETS, alert_rules, containers_of, panel_queries, services
from tests.servers import wait_until
from tests.support import TOPICS, as_lines, planted

DOCUMENTS = 360
PATIENCE = 180


def eventually(condition, what):
    """Asking costs a process or a scrape, so it is done less often than `wait_until` would."""
    return wait_until(lambda: condition() or time.sleep(0.5), what, PATIENCE)


class Deployment:
    def __init__(self, cleanup):
        containers = containers_of(services(INGEST_REPLICAS=2, NEARKIN_LAYERS="64-32", NEARKIN_TEACHER="none"))
        self.everything = list(itertools.chain(*containers.values()))
        (self.kafka,), (self.redis,), (self.serve,) = containers["kafka"], containers["redis"], containers["serve"]
        (self.prometheus,), self.workers = containers["prometheus"], containers["ingest"]
        self.roles = [*self.workers, *containers["trainer"], self.serve]
        for wave in ([self.kafka, self.redis], [*self.roles, self.prometheus]):
            for container in wave:
                cleanup.enter_context(container)
            for container in wave:
                eventually(container.is_healthy, f"a healthy {container.command()}")
        self.host_kafka = f"127.0.0.1:{self.kafka.ports[9092]}"
        self.http = cleanup.enter_context(httpx.Client(timeout=60, trust_env=False))
        self.publisher = cleanup.enter_context(Publisher(kafka=self.host_kafka))
        self.client = cleanup.enter_context(Client(f"http://{self.serve.address}", SECRETS["NEARKIN_READ_KEY"]))

    def publish(self, records):
        for record in records:
            self.publisher.add(**record)
        return self.publisher.flush()

    def load(self):
        self.client.wait(self.publish(planted(12)), 60)
        self.client.related("d1")
        assert self.http.get(f"http://{self.serve.address}/related?id=d1").status_code == 401

    def scrape(self, role):
        return self.http.get(f"http://{role.address}/metrics").text

    def metric(self, role, name):
        return float(re.search(rf"^{name} (.+)", self.scrape(role), re.MULTILINE)[1])

    def ask_prometheus(self, path, **parameters):
        reply = self.http.get(f"http://127.0.0.1:{self.prometheus.ports[9090]}/api/v1/{path}", params=parameters)
        assert reply.is_success, reply.text
        return reply.json()["data"]

    def values(self, query):
        found = self.ask_prometheus("query", query=query.replace("$__rate_interval", "1m"))["result"]
        return [value for series in found if math.isfinite(value := float(series["value"][1]))]

    def group(self):
        with closing(KafkaAdminClient(bootstrap_servers=self.host_kafka)) as admin:
            (group,) = admin.describe_groups(["nearkin.default.documents"]).values()
        return group


@pytest.fixture(scope="module")
def stack():
    with ExitStack() as cleanup:
        deployment = Deployment(cleanup)
        with closing(KafkaProducer(bootstrap_servers=deployment.host_kafka)) as producer:
            producer.send("documents", b"not an event").get(60)
        deployment.publish(planted(DOCUMENTS))
        eventually(lambda: deployment.client.status().replica.model, "the first model")
        yield deployment


def test_what_the_host_publishes_is_trained_on_and_answered(stack):
    stack.load()
    answer = stack.client.related("d0")
    assert answer.model
    assert {int(found.id[1:]) % TOPICS for found in answer.related} == {0}


def test_commands_run_in_a_roles_environment(stack):
    added = stack.serve.execute("nearkin", "add", "-", input=as_lines(planted(1, start=DOCUMENTS)))
    assert added.returncode == 0, added.stderr
    status = json.loads(stack.serve.execute("nearkin", "status", "--json").stdout)
    assert (status["documents"], status["lag"], status["refusals"]) == (DOCUMENTS + 1, 0, 1)


def test_every_panel_and_every_metric_of_an_alert_has_data(stack):
    names = {name for rule in alert_rules() for name in re.findall(r"\b(?:nearkin|process)_\w+", rule["expr"])}
    empty = {*panel_queries(), *names}

    def all_have_data():
        stack.load()
        empty.difference_update([query for query in empty if stack.values(query)])
        return not empty

    try:
        eventually(all_have_data, "data")
    except TimeoutError:
        pytest.fail(f"no data for {empty}")
    eventually(lambda: stack.values("up") == [1] * len(stack.roles), "every role to be scraped")


def test_the_dead_letter_raises_its_alert_and_no_other_fires(stack):
    def firing():
        alerts = stack.ask_prometheus("alerts")["alerts"]
        return {alert["labels"]["alertname"] for alert in alerts if alert["state"] == "firing"}

    assert eventually(firing, "an alert") == {"NearkinDeadLetters"}
    rules = [rule for group in stack.ask_prometheus("rules")["groups"] for rule in group["rules"]]
    assert len(rules) == len(alert_rules())
    assert not [rule["lastError"] for rule in rules if rule["health"] == "err"]


def test_metrics_follow_the_conventions_of_prometheus(stack):
    for role in stack.roles:
        done = subprocess.run(
            ["promtool", "check", "metrics"], input=stack.scrape(role), text=True, capture_output=True
        )
        assert done.returncode == 0, done.stderr


def test_redis_is_persistent_never_evicts_and_needs_its_password(stack):
    cli = ["redis-cli", "-p", str(stack.redis.ports[6379])]
    for name, value in {"appendonly": "yes", "maxmemory-policy": "noeviction"}.items():
        assert stack.redis.execute(*cli, "config", "get", name).stdout.split() == [name, value]
    assert "NOAUTH" in stack.redis.execute("env", "-u", "REDISCLI_AUTH", *cli, "ping").stdout


def test_only_the_trainer_loads_torch(stack):
    with_torch = [role.command() for role in stack.roles if "libtorch" in Path(f"/proc/{role.pid}/maps").read_text()]
    assert with_torch == [["nearkin", "trainer"]]


def test_sigterm_makes_a_worker_finish_and_leave_its_group(stack):
    eventually(lambda: len(stack.group()["members"]) == 2, "both workers to join")
    receipt = stack.publish(planted(2000, start=1000))
    leaving = stack.workers.pop()
    stack.roles.remove(leaving)
    leaving.process.send_signal(signal.SIGTERM)
    assert leaving.process.wait(60) == 0
    assert len(stack.group()["members"]) == 1  # a member that had only died would stay until its session ended
    stack.client.wait(receipt, 60)
    assert stack.client.status().replica.documents == DOCUMENTS + 1 + 2000


def test_lag_and_staleness_are_told_while_redis_is_down(stack):
    (worker,) = stack.workers

    def lags():
        return [stack.metric(role, "nearkin_consumer_lag_events") for role in (worker, stack.serve)]

    eventually(lambda: lags() == [0, 0], "no lag")
    stack.redis.stop()
    for number in range(5000):  # more than was ever stored, for the last known positions are a few seconds old
        stack.publisher.delete(f"unknown{number}")
    stack.publisher.flush()
    eventually(lambda: all(lag >= 5000 for lag in lags()), "the lag to show")
    eventually(lambda: stack.metric(stack.serve, "nearkin_replica_staleness_seconds") > 2, "staleness to grow")
    eventually(lambda: stack.metric(worker, "nearkin_ready") == 0, "the worker to notice")
    assert not worker.is_healthy()
    assert stack.serve.is_healthy()
    stack.redis.start()
    eventually(lambda: lags() == [0, 0], "the lag to go")


def test_lag_is_unknown_while_kafka_is_down_and_roles_still_stop_cleanly(stack):
    stack.kafka.kill()
    eventually(lambda: math.isnan(stack.metric(stack.serve, "nearkin_consumer_lag_events")), "an unknown lag")
    for role in stack.roles:
        role.process.send_signal(signal.SIGTERM)
    assert [role.process.wait(60) for role in stack.roles] == [0, 0, 0]


def test_roles_logged_json_and_nothing_logged_a_secret(stack):
    for role in stack.roles:
        assert {json.loads(line)["role"] for line in role.log.splitlines()} == {role.command()[1]}
    for container in stack.everything:
        assert "s3cret" not in container.log
