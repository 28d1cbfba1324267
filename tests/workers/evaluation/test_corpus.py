from dbn.text.analyzer import analyze
from nearkin.schema.events import Event
from workers.evaluation.corpus import Corpus


def test_a_sample_of_a_stream_does_not_depend_on_its_order():
    events = [Event(str(number), f"text {number}") for number in range(500)]
    forwards, backwards = (Corpus.from_events(order, limit=40) for order in (events, events[::-1]))
    assert forwards == backwards
    assert (forwards.total, len(forwards.documents)) == (500, 40)


def test_the_last_event_of_an_id_wins():
    events = [Event("a", "old"), Event("b", "gone"), Event("a", "new words here", label="x"), Event("b", deleted=True)]
    corpus = Corpus.from_events([*events, Event("a", meta={"k": 1}, patch=True)])
    (document,) = corpus.documents
    assert (corpus.total, document.id, document.title, document.label) == (1, "a", "new words here", "x")
    assert [document.bag, *document.halves] == analyze(["new words here", "new words", "here"]).blobs()
