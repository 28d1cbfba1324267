import json

import msgspec
from kafka import TopicPartition

from nearkin.schema.events import Event
from tests.workers.ingest.support import caught_up, create, ingesting, letters_of, raw_producer
from workers.ingest.replay import Replay


def test_a_replay_undoes_nothing_that_came_after_any_letter(collection, store, kafka):
    create(kafka, collection.topic)
    records = [
        {"id": "expired", "body": "x"},
        {"id": "between", "body": "x"},
        {"id": "between", "patch": True, "meta": {"private": True}},
        {"id": "between", "patch": True, "meta": {"large": "x" * 40_000}},
        {"id": "between", "patch": True, "meta": {"a": 1}, "title": "refused for this"},
        {"id": "replaced", "body": "x"},
        {"id": "replaced", "text": "later"},
        {"id": "newer", "body": "x", "version": 5},
        {"id": "newer", "text": "older", "version": 4},
        {"id": "newer", "patch": True, "meta": {"a": "x" * 40_000}},
        {"id": "newer", "patch": True, "meta": {"b": "x" * 40_000}},
        {"id": "newer", "picked": ["between"]},
    ]
    with raw_producer(collection) as producer:
        for record in records:
            producer.send(collection.topic, json.dumps(record).encode())
    with ingesting(collection):
        caught_up(collection, store)
    letters = letters_of(collection)
    assert [letter.place[3] for letter in letters] == [0, 1, 4, 5, 7, 10]
    assert "over the limit" in letters.pop().reason
    with kafka.admin() as admin:
        admin.delete_records({TopicPartition(collection.topic, 0): 1})

    replay = Replay(msgspec.structs.replace(collection, text_field="body"))
    events = list(replay.events(letters))
    assert [(event.id, *(event.meta or ())) for event in events] == [
        *(("between",), ("between", "private"), ("between", "large"), ("between", "a")),
        *(("newer",), ("newer", "a"), ("newer", "b")),
    ]
    assert events[4] == Event("newer", "x", version=5, keep_patches=True)
    assert (replay.superseded, ["no longer has" in letter.reason for letter in replay.unreadable]) == (1, [True])
