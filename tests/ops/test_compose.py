import json
import re
import shutil
from collections import defaultdict

import pytest

from nearkin.settings import Settings
from tests.ops.stack import SECRETS, Container, compose_config, services
from tests.servers import free_port
from tests.support import ROOT


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_refuses_to_start_without_each_secret(missing):
    done = compose_config(**{name: value for name, value in SECRETS.items() if name != missing})
    assert done.returncode != 0
    assert missing in done.stderr


@pytest.mark.parametrize("name", ["kafka", "redis", "ingest", "trainer", "serve", "prometheus", "grafana"])
def test_a_service_is_pinned_unprivileged_checked_and_private(name):
    service = services()[name]
    if "image" in service:
        assert re.search(r":v?\d+\.\d+\.\d+", service["image"])
        assert service["user"] not in ("root", "0")
        assert any(volume["type"] == "volume" for volume in service["volumes"])
    assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
    assert "s3cret" not in json.dumps([service["command"], service["healthcheck"]["test"]])


def test_every_variable_given_to_a_role_is_a_setting():
    given = {name for service in services().values() for name in service.get("environment", {}) if "NEARKIN" in name}
    assert given <= {f"NEARKIN_{name.upper()}" for name in Settings.__struct_fields__}


def test_each_setting_in_the_example_is_valid_and_reaches_a_role():
    examples = dict(re.findall(r"^#(NEARKIN_\w+)=(.*)", (ROOT / ".env.example").read_text(), re.MULTILINE))
    Settings.load(**{name.removeprefix("NEARKIN_").lower(): value for name, value in examples.items()})
    roles = {name: service["environment"] for name, service in services(**examples).items() if "build" in service}
    assert examples.items() <= roles["serve"].items()
    del examples["NEARKIN_CORS_ORIGINS"], examples["NEARKIN_PROCESSES"]
    assert examples.items() <= roles["ingest"].items() & roles["trainer"].items()


def test_the_trainer_keeps_its_teacher_in_its_volume():
    trainer = services()["trainer"]
    (volume,) = trainer["volumes"]
    assert trainer["environment"]["HF_HOME"].startswith(f"{volume['target']}/")


def test_the_host_is_sent_to_the_port_that_kafka_is_published_on():
    kafka = services(KAFKA_PORT=7777)["kafka"]
    assert [(port["published"], port["target"]) for port in kafka["ports"]] == [("7777", 9092)]
    assert "HOST://127.0.0.1:7777" in kafka["environment"]["KAFKA_ADVERTISED_LISTENERS"]


def test_kafkas_image_is_the_version_that_is_tested():
    version = services()["kafka"]["image"].partition(":")[2]
    assert f"<version>{version}</version>" in (ROOT / "ops/kafka/pom.xml").read_text()


def test_the_gpu_override_changes_the_trainer_alone():
    plain, with_gpu = services(), services("docker-compose.gpu.yml")
    assert [name for name in plain if plain[name] != with_gpu[name]] == ["trainer"]
    (device,) = with_gpu["trainer"]["deploy"]["resources"]["reservations"]["devices"]
    assert device["capabilities"] == ["gpu"]


def test_redis_refuses_a_password_that_would_break_its_url():
    redis = Container(services(REDIS_PASSWORD="a/b@c")["redis"], defaultdict(free_port))
    done = redis.execute(*redis.command())
    shutil.rmtree(redis.folder)
    assert done.returncode == 1
    assert "REDIS_PASSWORD" in done.stderr
