"""Ingest on a thread, and what it leaves in the store and in Kafka."""

import threading
from contextlib import closing, contextmanager

from kafka import KafkaProducer

from dbn.text.analyzer import analyze
from dbn.text.bags import Bags
from indexer.store.records import decode_info
from indexer.store.store import Store
from nearkin import Publisher
from nearkin.kafka import broker, topics
from nearkin.publisher import parse_receipt
from tests.servers import wait_until
from workers.ingest.consumer import Ingest
from workers.ingest.dead_letters import DeadLetterReader


@contextmanager
def ingesting(settings):
    stopping = threading.Event()
    with Store(settings) as store:
        thread = threading.Thread(target=Ingest(settings, store, stopping).run)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()


@contextmanager
def raw_producer(settings, **options):
    broker.ensure_topic(settings, settings.topic)
    producer = KafkaProducer(bootstrap_servers=settings.kafka, **options)
    yield producer
    producer.close()


def publish(settings, records):
    with Publisher(settings) as publisher:
        for record in records:
            publisher.add(record["id"], record["text"], title=record["title"], meta=record["meta"])
        return parse_receipt(publisher.flush())


def stored_ids(store):
    return {record.id.decode() for page in store.scan() for record in page}


def info_of(store, id):
    return decode_info(store.get([id.encode()])[0].info)


def counts_in(bags):
    return dict(zip(bags.words(0), bags.terms.counts.tolist(), strict=True))


def has_words(store, id, text):
    return counts_in(Bags.from_blobs([store.get([id.encode()])[0].bag])) == counts_in(analyze([text]))


def letters_of(settings):
    with closing(DeadLetterReader(settings)) as reader:
        return list(reader.letters())


def caught_up(settings, store, seconds=60):
    with broker.connect_admin(settings) as admin:
        ends = topics.ends(admin, settings)
    wait_until(lambda: store.state().has_reached(settings.events_topic, ends), "ingest", seconds)


def create(kafka, topic, partitions=1, **configs):
    wanted = {"num_partitions": partitions, "configs": {k.replace("_", "."): str(v) for k, v in configs.items()}}
    with kafka.admin() as admin:
        admin.create_topics({topic: wanted}, wait_for_metadata=True)
