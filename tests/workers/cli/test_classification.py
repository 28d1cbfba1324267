"""Categories and topics, from the trainer to every way of asking."""

import json

import msgspec
import pytest
from safetensors.numpy import load

from dbn.errors import ModelError
from dbn.model.model import Model
from dbn.quality import gate
from indexer.replica.follower import Follower
from indexer.search import categories, topics
from indexer.store.coordination import Coordination
from indexer.store.registry import Registry
from indexer.store.store import Store
from nearkin import BadInput, CategoryQuery, Client, Query, UnknownDocument
from nearkin.schema.classification import Subject
from tests.support import Role, as_lines, fresh_settings, make_live, nearkin, planted, planted_text, put, small_model
from workers.trainer import parts
from workers.trainer.role import Trainer

NAMES = ["art", "food", "law", "music", "sport", "travel"]


def labelled(count):
    return [record | {"label": NAMES[record["meta"]["topic"]]} for record in planted(count)]


def train(settings, store):
    Coordination(store).request(settings)
    Trainer(settings, store).tick()
    return Registry(store).live()


@pytest.fixture(scope="module")
def trained(redis_server):
    """360 documents, of which the first 60 have labels."""
    settings = fresh_settings(redis_server.url, layers="64-32", device="cpu", topics=6)
    with Store(settings) as store:
        put(store, planted(360) + labelled(60))
        return settings, train(settings, store)


@pytest.fixture
def quick_training(monkeypatch):
    model = small_model()
    monkeypatch.setattr("dbn.training.train", lambda *_, **__: model)


def test_the_parts_are_in_the_name_and_the_bytes(trained):
    _, model = trained
    assert (model.classifier.labels, len(model.topics)) == (NAMES, 6)
    bare = model.with_parts(None, None)
    assert len({model.name, bare.name, model.with_parts(None, model.topics).name}) == 3
    assert not [name for name in load(bare.to_bytes()) if name.startswith(("classifier", "topics"))]
    with pytest.raises(ModelError, match="corrupt"):
        Model.from_bytes(model.to_bytes().replace(b'"sport"', b'"spork"'))


def test_conditions_go_by_meta_then_the_label_then_the_prediction(trained, store):
    put(store, [*planted(60), {"id": "blank", "text": ""}])
    follower = Follower.load(store, trained[1])
    searcher = follower.searcher()

    def passing(*where):
        return {hit.id for hit in searcher.related([Query(text=planted_text(900), where=list(where), k=99)])[0].related}

    sport = {f"d{number}" for number in range(4, 60, 6)}
    assert passing("category=sport", "confidence>=0.8") == sport
    d4, d10 = planted(1, 4)[0], planted(1, 10)[0]
    put(store, [d4 | {"label": "chess"}, d10 | {"meta": {"category": "news", "confidence": 0.1}}])
    follower.catch_up()
    searcher = follower.searcher()
    assert passing("category=sport", "confidence>=0.8") == sport - {"d4", "d10"}
    assert passing("category=chess", "confidence=1") == {"d4"}
    assert passing("category=news") == passing("confidence<0.2") == {"d10"}
    assert passing("category!=sport") & sport == {"d4", "d10"}
    shown = [searcher.document(id) for id in ("d4", "blank")]
    assert [(each.category, each.confidence) for each in shown] == [("chess", 1), (None, None)]
    assert {each.label: each.size for each in categories.list_categories(searcher).categories}["sport"] == 9
    assert sum(topic.size for topic in topics.list_topics(searcher).topics) == 60
    assert topics.distribution(searcher, Subject(id="blank")).topics == []


def test_labels_give_a_classifier_even_if_the_new_codes_are_turned_down(collection, store, quick_training, monkeypatch):
    make_live(store, live := small_model())
    put(store, planted(120))
    with pytest.raises(BadInput, match="give a `label`"):
        categories.classify_texts(live, ["text"], why=False)
    put(store, labelled(30))
    monkeypatch.setattr(gate, "judge", lambda *_: gate.Verdict(False, "worse", {}))
    model, texts = train(collection, store), [planted_text(900)]
    assert model.classifier.labels == NAMES
    assert (model.encode_texts(texts).vectors == live.encode_texts(texts).vectors).all()
    assert Registry(store).roll_back() == (model.name, live.name)


def test_a_part_that_fails_does_not_cost_the_model(collection, store, quick_training, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("out of memory")

    monkeypatch.setattr("dbn.training.classifier.fit_classifier", fail)
    put(store, labelled(120))
    model = train(collection, store)
    assert (model.classifier, len(model.topics)) == (None, 3)
    assert Registry(store).records()[0].reason.endswith("no classifier (out of memory)")


def test_labels_outside_the_sample_are_found_up_to_a_bound(store, monkeypatch):
    put(store, planted(360) + labelled(60))
    assert len(parts.find_labelled(store, [], lambda *_: None)) == 60
    monkeypatch.setattr(parts, "MAX_SCANNED", 100)
    assert 0 < len(parts.find_labelled(store, [], lambda *_: None)) < 60


def test_the_commands(trained):
    settings, model = trained
    asked = as_lines([{"text": planted_text(4, seed=9)}]) + "{oops\n" + as_lines([{"text": planted_text(1, seed=9)}])
    done = nearkin("classify", "--queries", "-", "--why", "--json", settings=settings, input=asked, check=False)
    first, broken, last = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, first["label"], broken["label"], last["label"]) == (1, "sport", None, "food")
    assert (first["model"], first["why"][0][:6]) == (model.name, "topic4")
    assert nearkin("topics", settings=settings).stdout.count("(60 documents)") == 6


def test_http_and_the_client(trained):
    with Role("serve", trained[0], read_key="reader", write_key="writer") as server:
        with Client(server.wait_ready().url, "reader") as client:
            own, guessed = client.classify_many([CategoryQuery(id="d4"), CategoryQuery(id="d100", why=True)])
            assert (own.label, own.confidence, guessed.label, guessed.why[0][:6]) == ("sport", 1, "sport", "topic4")
            assert client.classify(text=planted_text(100)).label == client.related("d100").related[0].category
            assert [(each.label, each.size) for each in client.categories().categories] == [(n, 60) for n in NAMES]
            mixed = [CategoryQuery(text=planted_text(n), why=n == 2) for n in range(4)]
            mixed.insert(1, CategoryQuery(id="d4"))
            assert client.classify_many(mixed) == [client.classify(q.id, text=q.text, why=q.why) for q in mixed]
            with pytest.raises(UnknownDocument, match=r"queries\[1\]"):
                client.classify_many([CategoryQuery(id="d4"), CategoryQuery(id="nobody")])

            shares = client.distribution(text=planted_text(4, seed=9)).topics
            main = client.topics().topics[shares[0].topic]
            assert sum(each.share for each in shares) == pytest.approx(1, abs=1e-3)
            assert (main.words[0][:6], [int(each.id[1:]) % 6 for each in main.typical]) == ("topic4", [4] * 3)

            assert (client.check().documents, client.check().sweep) == (360, [])
            with pytest.raises(BadInput, match="write key"):
                client.check(sweep=True)
            server.http.headers["Authorization"] = "Bearer reader"
            found = server.http.get("/topics/distribution?id=d4").json()
            assert found == msgspec.to_builtins(client.distribution("d4"))
        drawn = server.http.get("/map").json()
        assert {point["topic"] for point in drawn["points"] if int(point["id"][1:]) % 6 == 4} == {main.topic}
        assert drawn["topics"][main.topic]["name"] == shares[0].name
        assert server.http.post("/classify", json={"queries": [{"id": "d4"}] * 1001}).status_code == 413
