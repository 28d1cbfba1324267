import base64
import contextlib
import json
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource

from nearkin.kafka import delivery
from nearkin.kafka.broker import NATIVE_HEADER, PARTITIONS, configuration, topic_id
from nearkin.publisher import NotDelivered, Publisher, parse_receipt
from nearkin.schema.errors import BadInput, NearkinError
from nearkin.schema.events import MAX_TEXT_BYTES, Event
from tests.servers import wait_until


@pytest.fixture
def publisher(kafka, topic, monkeypatch):
    monkeypatch.setenv("NEARKIN_KAFKA", kafka.address)
    monkeypatch.setenv("NEARKIN_TOPIC", topic)
    with Publisher() as publisher:
        yield publisher


def written(kafka, topic):
    consumer = KafkaConsumer(bootstrap_servers=kafka.address, auto_offset_reset="earliest", fetch_max_wait_ms=20)
    partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
    consumer.assign(partitions)
    count, records = sum(consumer.end_offsets(partitions).values()), []

    def has_all():
        for batch in consumer.poll(200, max_records=10_000).values():
            records.extend(batch)
        return len(records) == count

    wait_until(has_all)
    consumer.close()
    return records


def ids(kafka, topic):
    return sorted(record.key.decode() for record in written(kafka, topic))


def incompressible(size):
    return base64.b85encode(random.Random(0).randbytes(size * 4 // 5)).decode()[:size]


def create(kafka, topic, limit):
    with kafka.admin() as admin:
        admin.create_topics({topic: {"configs": {"max.message.bytes": str(limit)}}}, wait_for_metadata=True)


@contextlib.contextmanager
def frozen(kafka):
    kafka.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        kafka.process.send_signal(signal.SIGCONT)


def run(script):
    preamble = "import multiprocessing, os; from nearkin.publisher import Publisher; publisher = Publisher()\n"
    return subprocess.run([sys.executable, "-c", preamble + script], capture_output=True, text=True, timeout=60)


def test_events_are_keyed_marked_and_in_order(publisher, kafka, topic):
    assert publisher.flush() == ""
    publisher.add(7, "naïve text", title="T", meta={"lang": "en"}, label="x", version=1)
    publisher.patch("7", {"private": True}, version=2)
    publisher.delete(7, version=3)
    receipt = publisher.flush()

    records = written(kafka, topic)
    assert [json.loads(record.value) for record in records] == [
        {"id": "7", "text": "naïve text", "title": "T", "meta": {"lang": "en"}, "label": "x", "version": 1},
        {"id": "7", "patch": True, "meta": {"private": True}, "version": 2},
        {"id": "7", "deleted": True, "version": 3},
    ]
    assert all(record.key == b"7" and record.headers == [NATIVE_HEADER] for record in records)
    assert parse_receipt(receipt) == {records[0].partition: 3}


def test_threads_share_a_publisher_through_a_small_buffer(publisher, kafka, topic, monkeypatch):
    monkeypatch.setattr(delivery, "BUFFER_BYTES", 200_000)

    def write(name):
        for version in range(500):
            publisher.add(name, "text", version=version)
        return publisher.flush()

    with ThreadPoolExecutor(4) as pool:
        receipts = dict(zip("abcd", pool.map(write, "abcd"), strict=True))
    records = written(kafka, topic)
    for name, receipt in receipts.items():
        own = [record for record in records if record.key == name.encode()]
        assert [json.loads(record.value)["version"] for record in own] == list(range(500))
        assert parse_receipt(receipt)[own[-1].partition] > own[-1].offset


def test_the_longest_text_fits_a_topic_that_nearkin_made(publisher, kafka, topic):
    text = incompressible(MAX_TEXT_BYTES)
    publisher.add("book", text)
    publisher.flush()
    assert json.loads(written(kafka, topic)[0].value)["text"] == text


def test_a_message_over_the_limit_fails_alone(publisher, kafka, topic):
    create(kafka, topic, limit=50_000)
    publisher.add("first-too-big", incompressible(100_000))
    for n in range(100):
        publisher.add(n, incompressible(2000))
        if n == 50:
            publisher.add("too-big", incompressible(100_000))
            publisher.add("compressible", "word " * 100_000)
    with pytest.raises(NotDelivered, match=r"max\.message\.bytes=50000") as caught:
        publisher.flush()

    assert list(caught.value.failures) == ["first-too-big", "too-big"]
    assert ids(kafka, topic) == sorted([*map(str, range(100)), "compressible"])
    assert publisher.flush() == caught.value.receipt == "0:101"


def test_a_failure_is_raised_to_its_sender_alone_or_else_at_close(publisher, kafka, topic, caplog):
    create(kafka, topic, limit=50_000)
    with ThreadPoolExecutor(1) as other:
        publisher.add("mine", incompressible(100_000))
        assert other.submit(publisher.flush).result() == ""
        other.submit(publisher.add, "theirs", incompressible(100_000)).result()
    with pytest.raises(NotDelivered) as caught:
        publisher.flush()
    assert list(caught.value.failures) == ["mine"]
    assert "could not publish 'theirs'" in caplog.text
    with pytest.raises(NotDelivered) as caught:
        publisher.close()
    assert list(caught.value.failures) == ["theirs"]


def test_a_request_that_broke_off_leaves_no_failure_to_the_next_on_its_thread(publisher, kafka, topic):
    create(kafka, topic, limit=50_000)

    def broken_off():
        yield Event("first", incompressible(100_000))
        raise OSError

    with pytest.raises(OSError):
        publisher.deliver(broken_off())
    with pytest.raises(NotDelivered) as caught:
        publisher.deliver([Event("second", incompressible(100_000)), Event("small", "text")])
    assert list(caught.value.failures) == ["second"]
    assert publisher.deliver([Event("third", "text")]) == publisher.flush() == "0:2"


def test_a_silent_broker_fails_each_event_and_the_publisher_recovers(publisher, kafka, topic, monkeypatch):
    publisher.add("before", "text")
    publisher.flush()
    with frozen(kafka), monkeypatch.context() as patch:
        patch.setattr(delivery, "PATIENCE_SECONDS", 0.2)
        publisher.add("a", "text")
        publisher.delete("b")
        with pytest.raises(NotDelivered, match=f"{kafka.address}: no answer") as caught:
            publisher.flush()
    assert list(caught.value.failures) == ["a", "b"]

    publisher.add("after", "text")
    publisher.flush()
    assert {"before", "after"} <= set(ids(kafka, topic))


def test_a_full_buffer_blocks_the_writer(publisher, kafka, topic, monkeypatch):
    monkeypatch.setattr(delivery, "BUFFER_BYTES", 100_000)
    publisher.add("first", "text")
    with ThreadPoolExecutor(1) as pool, frozen(kafka):
        writing = pool.submit(lambda: [publisher.add(n, "word " * 2000) for n in range(50)])
        with pytest.raises(TimeoutError):
            writing.result(0.3)
    publisher.flush()
    assert len(ids(kafka, topic)) == 51


def test_a_recreated_topic_gets_the_events_and_a_receipt_of_its_own(publisher, kafka, topic):
    for n in range(60):
        publisher.add(n, "text")
    publisher.flush()
    with kafka.admin() as admin:
        admin.delete_topics([topic])
        wait_until(lambda: topic_id(admin, topic) is None)
        admin.create_topics({topic: {"num_partitions": 6}}, wait_for_metadata=True)

    publisher.add("new", "text")
    receipt = publisher.flush()
    (record,) = written(kafka, topic)
    assert parse_receipt(receipt) == {record.partition: 1}


def test_a_deleted_topic_comes_back_as_nearkin_makes_it_not_as_the_broker_would(publisher, kafka, topic, monkeypatch):
    monkeypatch.setattr(delivery, "PATIENCE_SECONDS", 2)
    publisher.add("old", "text")
    publisher.flush()
    with kafka.admin() as admin:
        admin.delete_topics([topic])
        wait_until(lambda: topic_id(admin, topic) is None)
        publisher.add("new", "text")
        with pytest.raises(NotDelivered, match="new"):
            publisher.flush()
        assert topic_id(admin, topic) is None
        publisher.add("new", "text")
        publisher.flush()
        assert len(admin.describe_topics([topic])[0]["partitions"]) == PARTITIONS
    assert ids(kafka, topic) == ["new"]


def test_exit_flushes_in_the_parent_and_in_a_forked_child(publisher, kafka, topic):
    result = run(
        "publisher.add('parent', 'text')\n"
        "child = multiprocessing.get_context('fork').Process(target=publisher.add, args=('child', 'text'))\n"
        "child.start(); child.join()\n"
        "publisher.add('last', 'text')\n"
    )
    assert "Traceback" not in result.stderr
    assert ids(kafka, topic) == ["child", "last", "parent"]


def test_a_failure_found_at_exit_is_printed(publisher, kafka, topic):
    create(kafka, topic, limit=50_000)
    assert "could not publish 'big'" in run("publisher.add('big', os.urandom(100_000).hex())").stderr


def test_bad_events_and_a_closed_publisher_are_refused_at_once(publisher):
    with pytest.raises(BadInput, match="`text`"):
        publisher.add("a", b"bytes")
    publisher.close()
    with pytest.raises(NearkinError, match="closed"):
        publisher.add("a", "text")


@pytest.mark.parametrize("receipt", ["0", "0:", "0:-1", "a:1", "0:1,", "0:1,0:2", "0:1\n", "٣:1", "0:" + "9" * 5000])
def test_a_malformed_receipt_is_refused(receipt):
    with pytest.raises(BadInput, match="not a receipt"):
        parse_receipt(receipt)


def test_an_id_goes_to_the_partition_that_any_other_producer_gives_its_key(publisher, kafka, topic):
    ids = [f"é{number}" * (number % 5 + 1) for number in range(60)]
    for id in ids:
        publisher.delete(id)
    publisher.flush()
    with KafkaProducer(bootstrap_servers=kafka.address) as other:
        theirs = {id: other.send(topic, None, id.encode()).get(10).partition for id in ids}
    assert {(record.key.decode(), record.partition) for record in written(kafka, topic)} == set(theirs.items())


def test_on_a_compacted_topic_only_plain_events_share_a_key(publisher, kafka, topic):
    with kafka.admin() as admin:
        admin.create_topics({topic: {"num_partitions": 6, "configs": {"cleanup.policy": "compact"}}})
        admin.wait_for_topics([topic])
    for _ in range(2):
        publisher.add("a", "text")
        publisher.add("a", "text", version=1)
        publisher.patch("a", {"private": True})
        publisher.picked("a", iter(["b", 7]))
        publisher.delete("a")
    assert len(parse_receipt(publisher.flush())) == 1
    keys = [record.key for record in written(kafka, topic)]
    assert ([key == b"a" for key in keys], len(set(keys))) == ([True, False, False, False, True] * 2, 7)


def test_a_connected_publisher_sees_compaction_turned_on(publisher, kafka, topic, monkeypatch):
    monkeypatch.setattr(delivery, "_POLICY_SECONDS", 0)
    publisher.patch("a", {"n": 1})
    with kafka.admin() as admin:
        admin.alter_configs([ConfigResource("topic", topic, {"cleanup.policy": "compact"})])
        wait_until(lambda: configuration(admin, topic)["cleanup.policy"] == "compact")
    publisher.patch("a", {"n": 2})
    publisher.flush()
    assert [record.key == b"a" for record in written(kafka, topic)] == [True, False]
