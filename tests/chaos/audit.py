"""Comparing the store and every replica with the ledger, while no event is on its way."""

import json
import time
from contextlib import closing

import numpy as np

from dbn.errors import ModelError
from dbn.text.analyzer import analyze
from indexer.store.records import decode_info
from tests.chaos.ledger import Version, text_of
from tests.chaos.probes import CODE_TOLERANCE
from workers.ingest.dead_letters import DeadLetterReader

_MOST_INGEST_MEGABYTES = 400


def audit(deployment):
    for role in deployment.roles:
        role.thaw()
    deployment.drain()
    drained_at = time.time()
    deployment.retry(lambda: _audit_store(deployment), flowing=False)
    for probe in deployment.probes:
        _audit_replica(deployment, probe, drained_at)
    for role in deployment.roles:
        assert not role.tracebacks(), f"{role.role} logged {role.tracebacks()[0]}"
    assert max(role.peak_megabytes for role in deployment.ingests) < _MOST_INGEST_MEGABYTES


def audit_dead_letters(deployment):
    with closing(DeadLetterReader(deployment.settings)) as reader:
        letters = len(list(reader.letters()))
    assert letters == deployment.ledger.unreadable, f"{letters} dead letters, not {deployment.ledger.unreadable}"


def compare(where, found, expected):
    """`found` has pairs of an id and its state."""
    states = dict(found)
    assert len(states) == len(found), f"{where} has {len(found) - len(states)} documents twice"
    wrong = {
        "lost": expected.keys() - states.keys(),
        "resurrected": states.keys() - expected.keys(),
        "stale": {id for id in states.keys() & expected.keys() if states[id] != expected[id]},
    }
    for fault, ids in wrong.items():
        id = min(ids, default=None)
        assert not ids, f"{where} has {len(ids)} {fault}, such as {id}: {states.get(id)}, not {expected.get(id)}"


def stored_documents(store):
    """Pairs of an id and its state, once each bag is known to be that of the title's text."""
    records = [record for page in store.scan() for record in page]
    infos = [decode_info(record.info) for record in records]
    bags = analyze([text_of(info.title) for info in infos], [info.title for info in infos]).blobs() if records else []
    assert [record.bag for record in records] == bags, "a document has the words of another edition"
    return [(r.id.decode(), Version(info.title, info.meta or {})) for r, info in zip(records, infos, strict=True)]


def _audit_store(deployment):
    store, ledger = deployment.store, deployment.ledger
    compare("the store", stored_documents(store), ledger.documents)
    # An event that was applied twice may leave no other trace.
    counted = store.state().total("changes"), store.state().total("refused")
    assert counted == (ledger.changes, ledger.unreadable), (
        f"the store counts {counted} changes and refusals, not {ledger.changes, ledger.unreadable}"
    )
    false_alarms = [gap for gap in store.gaps() if "was recreated" not in gap]
    assert not false_alarms, false_alarms


def _audit_replica(deployment, probe, drained_at):
    """The replica's own word on its staleness is the only wait, so a false one fails the comparison."""
    http = probe.replica.http

    def is_current():
        asked_at = time.time()
        return probe.answering and asked_at - float(http.get("/readyz").headers["Nearkin-Staleness"]) > drained_at

    def with_live_model():
        try:
            model = deployment.registry.live()
        except ModelError:
            return None
        if not (model and http.get("/related?text=any").json()["model"] == model.name):
            return None
        documents = [json.loads(line) for line in http.get("/codes").text.splitlines()]
        return documents[0]["model"] == model.name and (model, documents)

    deployment.wait(is_current, "a replica to be current", flowing=False)
    model, documents = deployment.wait(with_live_model, "a replica to serve a sound live model", flowing=False)
    found = [(each["id"], Version(each["title"], each["meta"] or {})) for each in documents]
    compare("a replica", found, deployment.ledger.documents)
    expected = model.encode_texts([text_of(each["title"]) for each in documents])
    assert np.allclose([each["vector"] for each in documents], expected.vectors, atol=CODE_TOLERANCE)
