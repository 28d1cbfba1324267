"""From real Kafka to the store."""

import json
import random
import time

import msgspec
import pytest
from kafka import KafkaConsumer, TopicPartition

from indexer.store.records import decode_info
from nearkin import Publisher
from nearkin.kafka import broker, internals
from tests.servers import wait_until
from tests.support import Role, as_lines, make_live, nearkin, planted, small_model
from tests.workers.ingest.support import ingesting, publish, raw_producer, stored_ids


def test_two_workers_one_killed_store_every_document_once(collection, store):
    make_live(store, small_model())
    with Role("ingest", collection) as first, Role("ingest", collection) as second, Role("serve", collection) as serve:
        sent = 0
        while not all(worker.is_ready() and worker.metric("nearkin_documents_total") for worker in (first, second)):
            publish(collection, planted(30, sent))
            sent += 30
        assert second.metric("nearkin_encode_seconds_count") > 0
        with Publisher(collection) as publisher:
            for number, record in enumerate(planted(3000, sent)):
                publisher.add(record["id"], record["text"])
                if number == 1500:
                    publisher.flush()
                    first.kill()
        sent += 3000
        serve.wait_ready()
        wait_until(lambda: serve.metric("nearkin_index_documents") == sent, "every document to be served")
        assert (store.count(), store.state().total("changes")) == (sent, sent)
        for start in range(0, sent, 100):
            numbers = range(start, min(start + 100, sent))
            queries = [{"text": f"own0x{n}x0 own0x{n}x1", "k": 1} for n in numbers]
            answers = serve.http.post("/related", json={"queries": queries}).json()["answers"]
            assert [answer["related"][0]["id"] for answer in answers] == [f"d{n}" for n in numbers]
        assert second.stop() == 0
        assert all(json.loads(line)["role"] == "ingest" for line in second.log.splitlines())


def test_commands_write_through_kafka(collection, store):
    with ingesting(collection):
        records = [*planted(5), {"id": "book", "text": "whale " * 2_000_000}]
        nearkin("add", "-", input=as_lines(records), settings=collection)
        nearkin("delete", "d1", settings=collection)
        assert stored_ids(store) == {"d0", "d2", "d3", "d4", "book"}
    publish(collection, planted(4, 10))
    assert json.loads(nearkin("status", "--json", settings=collection).stdout)["lag"] == 4


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_topics_and_null_values(collection, store, codec):
    with raw_producer(collection, compression_type=codec) as producer:
        for id in ("a", "b"):
            producer.send(collection.topic, json.dumps({"id": id, "text": "words " * 200}).encode(), id.encode())
        producer.send(collection.topic, None, b"a")
    with ingesting(collection):
        wait_until(lambda: store.state().total("changes") == 3)
    assert stored_ids(store) == {"b"}


def test_ingest_over_sasl_and_tls(collection, store, kafka):
    login = {"kafka_username": kafka.username, "kafka_password": kafka.password}
    tls = {"kafka_security": "SASL_SSL", "kafka_ca_file": kafka.certificates.ca_file}
    secure = msgspec.structs.replace(collection, kafka=kafka.sasl_address, **login, **tls)
    with ingesting(secure):
        publish(secure, planted(3))
        wait_until(lambda: store.count() == 3)


def test_aborted_transactions_are_not_indexed(collection, store):
    with raw_producer(collection, transactional_id=collection.topic, linger_ms=100) as producer:
        producer.init_transactions()
        for id, end in (("kept", producer.commit_transaction), ("aborted", producer.abort_transaction)):
            producer.begin_transaction()
            for number in range(3):
                producer.send(collection.topic, json.dumps({"id": f"{id}{number}", "text": "x"}).encode(), partition=0)
            producer.flush()
            end()
    with ingesting(collection):
        wait_until(lambda: store.state().positions(collection.topic).get(0) == 8, "the markers to be passed")
    assert stored_ids(store) == {"kept0", "kept1", "kept2"}


@pytest.mark.parametrize("times", ["CreateTime", "LogAppendTime"])
def test_whole_batches_give_the_messages_that_the_library_gives(collection, kafka, times):
    with kafka.admin() as admin:
        wanted = {"num_partitions": 2, "configs": {"message.timestamp.type": times}}
        admin.create_topics({collection.topic: wanted}, wait_for_metadata=True)
    chance, now = random.Random(0), int(time.time() * 1000)
    hidden = ("trace", b"\x0enearkin\x021")
    headers = [[], [broker.NATIVE_HEADER], [hidden], [hidden, broker.NATIVE_HEADER], [("nearkin", b"2")]]
    with raw_producer(collection, compression_type="zstd", linger_ms=50, batch_size=1 << 19) as producer:
        for number in range(900):
            key, value = chance.choice([None, b"", b"k" * 70]), chance.choice([b"", chance.randbytes(9000)])
            value = None if key and number % 7 == 0 else value
            producer.send(collection.topic, value, key, chance.choice(headers), number % 2, now - chance.randrange(999))
            if number in (0, 500):
                producer.flush()
    starts = {TopicPartition(collection.topic, 0): 0, TopicPartition(collection.topic, 1): 37}

    def read(prepare, messages_of):
        found = {partition: [] for partition in starts}
        with KafkaConsumer(bootstrap_servers=collection.kafka) as consumer:
            prepare(consumer)
            consumer.assign(list(starts))
            for partition, start in starts.items():
                consumer.seek(partition, start)
            while polled := sum(map(len, found.values())) < 900 - 37 and consumer.poll(10_000, max_records=100):
                for partition, own in polled.items():
                    found[partition] += messages_of(own)
        return found

    def as_message(record):
        headers = {name.encode(): value for name, value in record.headers}
        return record.offset, record.timestamp, record.key, record.value, headers

    plain = read(lambda _: None, lambda records: map(as_message, records))
    assert [len(own) for own in plain.values()] == [450, 413]
    assert read(internals.keep_batches_whole, lambda batches: [m for batch in batches for m in batch]) == plain


def test_dead_letters_are_kept_and_replayed_without_undoing_later_events(collection, store):
    values = [{"id": id, "body": "text under another name"} for id in ("plain", "gone", "patched")]
    with raw_producer(collection) as producer:
        for value in [b"\xff{", *(json.dumps(value).encode() for value in values), b'{"id": "good", "text": "x"}']:
            producer.send(collection.topic, value, partition=0)
    with Publisher(collection) as publisher:
        publisher.delete("gone")
        publisher.patch("patched", {"private": True})
    with ingesting(collection):
        wait_until(lambda: sum(store.state().positions(collection.topic).values()) == 7)
        assert (stored_ids(store), store.state().total("refused")) == ({"good"}, 4)
        letters = list(map(json.loads, nearkin("dead-letters", "--json", settings=collection).stdout.splitlines()))
        assert [(letter["offset"], "`text`" in letter["reason"]) for letter in letters] == [
            *((0, False), (1, True), (2, True), (3, True))
        ]
        done = nearkin("dead-letters", "--replay", "--text-field", "body", settings=collection, check=False)
    assert "1 had a later event; 1 are still refused" in done.stderr
    assert stored_ids(store) == {"good", "plain", "patched"}
    assert decode_info(store.get([b"patched"])[0].info).meta == {"private": True}
    assert nearkin("dead-letters", "--dismiss", settings=collection).stdout.count("\n") == 1
    assert nearkin("dead-letters", settings=collection).stdout == ""


def test_a_redis_that_lost_a_shard_is_refilled_while_no_event_comes(collection, store):
    with ingesting(collection):
        publish(collection, planted(200))
        wait_until(lambda: store.count() == 200)
        store.redis("DEL", *store.shards[3])
        wait_until(lambda: store.count() == 200)
    assert (store.state().total("changes"), store.gaps()) == (200, [])


def test_a_recreated_topic_is_read_from_its_start_and_reported(collection, store, kafka):
    with ingesting(collection), kafka.admin() as admin:
        publish(collection, planted(60))
        wait_until(lambda: store.count() == 60)
        admin.delete_topics([collection.topic])
        wait_until(lambda: broker.topic_id(admin, collection.topic) is None)
        publish(collection, planted(200, 60))
        wait_until(lambda: store.count() == 260 and store.gaps())
    assert "was recreated" in store.gaps()[0]


def test_retention_that_passed_the_position_is_reported(collection, store, kafka):
    ends = publish(collection, planted(60))
    with kafka.admin() as admin:
        admin.delete_records({TopicPartition(collection.topic, 0): 3})
    with ingesting(collection):
        wait_until(lambda: store.state().has_reached(collection.topic, ends))
    assert (store.count(), "offsets 0 to 2" in store.gaps()[0]) == (57, True)
