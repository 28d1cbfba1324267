import signal
import threading
import time

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from nearkin.kafka import broker, internals
from nearkin.publisher import NotDelivered, Publisher
from nearkin.schema.errors import BadInput, Unavailable
from nearkin.settings import Settings
from tests.servers import Certificates, free_port, wait_until


def sasl(kafka, **changes):
    login = {"kafka_username": kafka.username, "kafka_password": kafka.password}
    tls = {"kafka_security": "SASL_SSL", "kafka_ca_file": kafka.certificates.ca_file}
    return Settings(**{"kafka": kafka.sasl_address, **login, **tls, **changes})


def mutual_tls(kafka, **changes):
    files = kafka.certificates
    own = {"kafka_cert_file": files.cert_file, "kafka_key_file": files.key_file}
    return Settings(kafka=kafka.ssl_address, kafka_security="SSL", kafka_ca_file=files.ca_file, **own | changes)


def test_a_consumer_does_not_make_the_broker_create_its_topic(kafka, topic):
    with broker.connect(KafkaConsumer, Settings(kafka=kafka.address)) as consumer, kafka.admin() as admin:
        consumer.subscribe([topic])
        consumer.poll(1500)
        assert broker.topic_id(admin, topic) is None


def first_record(settings, topic, partition):
    consumer = KafkaConsumer(**broker.client_options(settings), auto_offset_reset="earliest", fetch_max_wait_ms=20)
    consumer.assign([TopicPartition(topic, partition)])
    (records,) = wait_until(lambda: consumer.poll(1000)).values()
    consumer.close()
    return records[0]


def allow_guest(kafka, topic, operation):
    resource = ResourcePattern(ResourceType.TOPIC, topic)
    with kafka.admin() as admin:
        admin.create_acls([ACL(f"User:{kafka.guest}", "*", operation, ACLPermissionType.ALLOW, resource)])
    with broker.connect_admin(sasl(kafka, kafka_username=kafka.guest)) as admin:
        wait_until(lambda: admin.describe_topics([topic])[0]["error_code"] != 29)  # until no longer denied


@pytest.mark.parametrize("login", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "certificate"])
def test_every_client_works_over_a_secure_listener(kafka, topic, login):
    settings = mutual_tls(kafka) if login == "certificate" else sasl(kafka, kafka_sasl_mechanism=login)
    with Publisher(settings, topic=topic) as publisher:
        publisher.add("a", "text")
        partition = int(publisher.flush().partition(":")[0])
    assert first_record(settings, topic, partition).key == b"a"


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_is_named_but_not_shown(kafka, topic, mechanism, caplog, monkeypatch):
    monkeypatch.setattr(broker, "CONNECT_SECONDS", 0.7)
    caplog.set_level("INFO")
    settings = sasl(kafka, kafka_password="wr0ng-secret", kafka_sasl_mechanism=mechanism)
    threads = set(threading.enumerate())
    with pytest.raises(Unavailable, match=f"{kafka.sasl_address}.*password of nearkin") as caught:
        broker.ensure_topic(settings, topic)
    assert "wr0ng-secret" not in str(caught.value) + caplog.text
    assert set(threading.enumerate()) <= threads


def test_a_certificate_from_another_authority_is_refused(kafka, topic, tmp_path):
    with pytest.raises(Unavailable, match="certificate verify failed"):
        broker.ensure_topic(sasl(kafka, kafka_ca_file=Certificates(tmp_path).ca_file), topic)


def test_a_closed_port_is_named(topic):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(Unavailable, match=f"cannot reach Kafka at {address}.*refused"):
        broker.ensure_topic(Settings(kafka=address), topic)


def test_the_wrong_protocol_is_named(kafka, topic, monkeypatch):
    monkeypatch.setattr(broker, "CONNECT_SECONDS", 0.3)
    with pytest.raises(Unavailable, match=f"{kafka.ssl_address}.*kafka_security=PLAINTEXT"):
        broker.ensure_topic(Settings(kafka=kafka.ssl_address), topic)


def test_a_frozen_broker_does_not_hang_the_handshake(kafka, topic, monkeypatch):
    monkeypatch.setattr(broker, "CONNECT_SECONDS", 0.3)
    kafka.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(Unavailable, match="timed out"):
            broker.ensure_topic(sasl(kafka), topic)
    finally:
        kafka.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"kafka": None}, "NEARKIN_KAFKA"),
        ({"kafka": "127.0.0.1:port"}, "HOST:PORT"),
        ({"kafka": "127.0.0.1:70000"}, "HOST:PORT"),
        ({"kafka_security": "SASL_SSL"}, "needs kafka_username"),
        ({"kafka_password": "secret"}, "needs kafka_security=SASL_SSL"),
        ({"kafka_ca_file": "ca.pem"}, "need kafka_security=SSL"),
        ({"kafka_security": "SSL", "kafka_ca_file": "missing.pem"}, "missing.pem"),
    ],
)
def test_settings_that_cannot_work_are_refused(kafka, values, cause):
    with pytest.raises(BadInput, match=cause):
        broker.connect_admin(Settings(**{"kafka": kafka.address} | values))


def test_a_new_topic_has_partitions_and_room_and_a_recreated_one_a_new_id(kafka, topic):
    settings = Settings(kafka=kafka.address)
    with broker.connect_admin(settings) as admin:
        assert broker.topic_id(admin, topic) is None
        broker.ensure_topic(settings, topic)
        first = broker.topic_id(admin, topic)
        assert len(admin.describe_topics([topic])[0]["partitions"]) == broker.PARTITIONS
        assert int(broker.configuration(admin, topic)["max.message.bytes"]) == broker.MAX_MESSAGE_BYTES

        admin.delete_topics([topic])
        wait_until(lambda: broker.topic_id(admin, topic) is None)
        broker.ensure_topic(settings, topic)
        assert broker.topic_id(admin, topic) not in (None, first)


def test_the_right_to_write_is_enough_for_an_existing_topic(kafka, topic):
    guest = sasl(kafka, kafka_username=kafka.guest, topic=topic)
    with pytest.raises(Unavailable, match=f"denied access.*{topic}"):
        broker.ensure_topic(guest, topic)
    allow_guest(kafka, topic, ACLOperation.WRITE)
    with pytest.raises(Unavailable, match=r"will not create it.*right to Create"):
        broker.ensure_topic(guest, topic)

    with kafka.admin() as admin:
        admin.create_topics([topic], wait_for_metadata=True)
    with Publisher(guest) as publisher:
        publisher.add("a", "text")
        assert publisher.flush() == "0:1"


def test_writing_without_the_right_is_reported(kafka, topic):
    broker.ensure_topic(sasl(kafka), topic)
    allow_guest(kafka, topic, ACLOperation.READ)
    publisher = Publisher(sasl(kafka, kafka_username=kafka.guest, topic=topic))
    publisher.add("a", "text")
    with pytest.raises(NotDelivered, match="Authorization"):
        publisher.close()


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_every_codec_can_be_read(kafka, topic, codec):
    settings = Settings(kafka=kafka.address)
    broker.ensure_topic(settings, topic)
    with KafkaProducer(**broker.client_options(settings), compression_type=codec) as producer:
        producer.send(topic, b"word " * 1000, partition=0).get(30)
    assert first_record(settings, topic, 0).value == b"word " * 1000


def test_a_new_topic_takes_the_highest_limit_that_a_policy_allows(kafka, topic):
    with broker.connect_admin(Settings(kafka=kafka.address)) as admin:
        create, refusal = admin.create_topics, {"topics": [{"error_code": errors.PolicyViolationError.errno}]}

        def under_a_policy(wanted, **options):
            return (
                refusal if int(wanted[topic]["configs"]["max.message.bytes"]) > 8 << 20 else create(wanted, **options)
            )

        admin.create_topics = under_a_policy
        broker.create_if_missing(admin, topic)
        assert broker.configuration(admin, topic)["max.message.bytes"] == str(8 << 20)


def test_a_rebalance_that_outlasts_its_poll_is_finished_by_the_next(kafka, topic):
    with kafka.admin() as admin:
        admin.create_topics({topic: {"num_partitions": 1}}, wait_for_metadata=True)
        with broker.consumer(Settings(kafka=kafka.address), group_id=topic, metadata_max_age_ms=100) as consumer:
            consumer.subscribe([topic])
            wait_until(lambda: consumer.poll(1000) or (consumer.assignment() and not internals.is_joining(consumer)))
            admin.create_partitions({topic: 2})
            wait_until(lambda: internals.is_joining(consumer))
            consumer.poll(0)
            wait_until(lambda: admin.describe_groups([topic])[topic]["group_state"] == "Stable")
            time.sleep(0.5)  # for the replies to arrive while no poll waits for them
            wait_until(lambda: consumer.poll(1000) or len(consumer.assignment()) == 2, "the added partition", 20)
