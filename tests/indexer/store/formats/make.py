"""Write a small store in this release's format, with what it holds: `python -m tests.indexer.store.formats.make`.

Run it once for each new format, on the oldest Redis that nearkin supports. The files of earlier formats stay.
"""

import json
import tempfile
from pathlib import Path

import msgspec

from indexer.replica.follower import Follower
from indexer.store.records import FORMAT
from indexer.store.registry import Registry
from indexer.store.store import Span, Store
from nearkin.schema.events import from_record
from nearkin.schema.queries import Query
from nearkin.settings import Settings
from tests.chaos.redis_nodes import back_up
from tests.servers import RedisServer
from tests.support import planted, planted_text, put
from workers.ingest.batches import Batches
from workers.trainer.role import Trainer

FOLDER = Path(__file__).parent
EVENTS = [
    {"id": "versioned", "text": planted_text(0, seed=1), "title": "Café ☕", "label": "news", "version": 2**53 + 1},
    {"id": "patched", "text": planted_text(1, seed=1), "meta": {"kept": [1], "dropped": True}, "version": 1},
    {"id": "patched", "patch": True, "meta": {"dropped": None, "added": 2**53 + 1}, "version": 3},
    {"id": "deleted", "deleted": True, "version": 7},
    {"id": "awaited", "patch": True, "meta": {"early": True}, "version": 5},
]


def contents(store):
    """All that must stay the same. `ranked` answers are left out, as a later release may rank better."""
    model = Registry(store).live()
    searcher = Follower.load(store, model).searcher()
    asked = [{"id": "d0"}, {"id": "patched"}, {"text": planted_text(2, seed=2)}]
    answers = searcher.related(
        [Query(**each, by=by, k=5, collapse=False) for each in asked for by in ("vector", "bits")]
    )
    documents = {document.id: msgspec.structs.asdict(document) for document in searcher.documents()}
    return {
        "models": [record.name for record in Registry(store).records()],
        "positions": sorted(map(list, store.state().positions("documents").items())),
        "neighbours": [[[hit.id, hit.score] for hit in answer.related] for answer in answers],
        "documents": {
            id: [document[field] for field in ("title", "meta", "label", "bits")]
            for id, document in sorted(documents.items())
        },
    }


def main():
    with RedisServer("--repl-diskless-sync-delay", 0) as server, tempfile.TemporaryDirectory() as home:
        settings = Settings(redis_url=server.url, home=home, layers="32-16", bits=64, device="cpu", teacher="none")
        with Store(settings) as store:
            put(store, planted(105, topics=range(3)))
            Trainer(settings, store).tick()
            store.adopt("documents", "a-topic-id", store.state())
            span = Span("documents", "a-topic-id", 2, 0, len(EVENTS), range(len(EVENTS)))
            Batches(store).apply([from_record(event) for event in EVENTS], [span])
            (FOLDER / f"{FORMAT}.json").write_text(json.dumps(contents(store), ensure_ascii=False) + "\n", "utf-8")
        back_up(FOLDER / f"{FORMAT}.rdb", "-p", server.port)


if __name__ == "__main__":
    main()
