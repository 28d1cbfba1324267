"""An index that reuses rows, is compacted, or is restored from a file answers as one that was just loaded."""

import functools
import subprocess
import sys
from types import SimpleNamespace

import pytest

from dbn.text.analyzer import analyze
from dbn.training.classifier import fit_classifier
from indexer.index import mapped
from indexer.index.writer import IndexWriter
from indexer.replica import saved
from indexer.replica.follower import Follower
from indexer.store import caches, catalogue
from indexer.store.live import usable_live_model
from indexer.store.store import Store
from nearkin.schema.queries import Query
from nearkin.settings import Settings
from tests.support import environment, make_live, planted, planted_text, put, small_model

COPIES = [{"id": f"copy{number}", "text": planted_text(5)} for number in range(12)]
DOCUMENTS = [*planted(1100), *COPIES, {"id": "long", "text": "walruses", "label": "odd", "meta": {"note": "x" * 600}}]
PICK = {"id": "d0", "picked": ["d1"]}
PATCHES = [{"id": id, "patch": True, "meta": {"hidden": True}} for id in ("d6", "d12", "long")]
EDITS = [*planted(3, 18, seed=1), *planted(2, 2000), {"id": "d6", "picked": ["d2"]}]
QUERIES = [
    *(Query(id=id, by=by) for id in ("d0", "d2", "d5", "d18") for by in ("ranked", "vector", "bits")),
    *(Query(id="d0", where=[where], k=300) for where in ("hidden!=true", "number<30", "category=t1", "label=odd")),
    Query(text="walrusas"),
    Query(text="walr", typing=True),
]


@functools.cache
def classifying_model():
    model, bags = small_model(), analyze([record["text"] for record in planted(120)])
    return model.with_parts(fit_classifier(model, bags, [f"t{n % 6}" for n in range(120)], device="cpu"), None)


@pytest.fixture
def store():
    with Store(Settings.load()) as embedded:
        make_live(embedded, classifying_model())
        put(embedded, [*DOCUMENTS, PICK])
        yield embedded


def is_as_if_loaded(follower, store):
    def contents(searcher):
        return searcher.related(QUERIES), sorted(searcher.documents(), key=lambda document: document.id)

    return contents(follower.searcher()) == contents(Follower.load(store, usable_live_model(store)).searcher())


def files(store):
    return list(caches.folder(store.settings).glob("*"))


def current_without_a_load(store):
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(Follower, "load")
        return Follower.current(store)


def test_patches_and_picks_prepare_nothing(store):
    follower = Follower.load(store, classifying_model())
    put(store, [*PATCHES, EDITS[-1]])
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(IndexWriter, "prepare")
        follower.catch_up()
    assert is_as_if_loaded(follower, store)


def test_a_new_label_or_title_on_the_same_words_is_seen(store):
    follower, (record,) = Follower.load(store, classifying_model()), planted(1)
    for change in ({"label": "odd"}, {}, {"title": None, "text": f"{record['title']} {record['text']}"}):
        put(store, [record | change])
        follower.catch_up()
        assert is_as_if_loaded(follower, store)


def test_a_compacted_index_has_no_dead_rows_and_catches_up(store):
    old = Follower.load(store, classifying_model())
    put(store, [*PATCHES, {"id": "d24", "deleted": True}])
    old.catch_up()
    compaction = old.compaction()
    put(store, [*EDITS, {"id": "d1", "deleted": True}])
    old.catch_up()
    new = compaction(lambda: None)
    assert (new.snapshot.dead, len(new.snapshot)) == (0, len(DOCUMENTS) - 1)
    new.catch_up()
    assert is_as_if_loaded(new, store) and is_as_if_loaded(old, store)


def test_a_saved_index_is_private_and_catches_up(store):
    Follower.current(store)
    assert [file.stat().st_mode & 0o777 for file in files(store)] == [0o600]
    for events in ([], PATCHES, EDITS):
        put(store, events)
        assert is_as_if_loaded(current_without_a_load(store), store)


def test_another_process_answers_from_it_and_compiles_nothing(store):
    program = (
        "import sys; from indexer.replica.follower import Follower; del Follower.load; from workers.cli import main\n"
        "try: main()\nfinally: print('numba.np.arraymath' in sys.modules)"
    )
    Follower.current(store)
    command = [sys.executable, "-c", program, "related", "d0", "--where", "number=6"]
    _, printed = (subprocess.check_output(command, env=environment(), text=True).split() for _ in range(2))
    assert printed[1] == "d6" and printed[-1] == "False"


@pytest.mark.parametrize(
    "remove",
    [
        lambda store: put(store, [{"id": "d6", "deleted": True}]),
        Store.clear,
        Store.compact,
        lambda store: catalogue.drop(store.redis, store.collection),
    ],
)
def test_it_goes_with_whatever_removes_a_document(store, remove):
    Follower.current(store)
    remove(store)
    assert not files(store)


def test_one_that_outlives_a_delete_does_not_show_the_document(store, monkeypatch):
    Follower.current(store)
    monkeypatch.setattr(caches, "discard", lambda _: None)
    put(store, [{"id": "d6", "deleted": True}])
    assert is_as_if_loaded(current_without_a_load(store), store)


@pytest.mark.parametrize(("module", "name"), [(saved, "save"), (mapped, "write")])
def test_none_is_kept_if_a_delete_comes_while_it_is_made(store, monkeypatch, module, name):
    def after_a_delete(*arguments, real=getattr(module, name)):  # noqa: B008
        put(store, [{"id": "d6", "deleted": True}])
        real(*arguments)

    monkeypatch.setattr(module, name, after_a_delete)
    Follower.current(store)
    assert not files(store)


def test_none_is_kept_on_a_disk_with_little_room(store, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1 << 20))
    assert len(Follower.current(store).snapshot) == len(DOCUMENTS) and not files(store)


def with_another_history(store):
    store.redis.pipeline(("DEL", *keys) for keys in store.shards)
    put(store, [*planted(len(DOCUMENTS), seed=1), PICK])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda store: files(store)[0].write_bytes(files(store)[0].read_bytes()[:100_000]),
        lambda store: make_live(store, small_model(1)),
        lambda store: put(store, planted(100, seed=1)),
        with_another_history,
    ],
)
def test_one_that_does_not_fit_or_is_far_behind_is_replaced(store, spoil):
    Follower.current(store)
    spoil(store)
    assert Follower.current(store).snapshot.dead == 0
    assert is_as_if_loaded(current_without_a_load(store), store)
