"""The collection as a 2-D map: a stable sample of it, and places for whatever else is asked about."""

import threading
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from dbn.kernels.compiled import Array
from dbn.model.topics import Topics
from indexer.index.snapshot import Snapshot
from indexer.search.probe import probes_of
from indexer.search.searcher import Searcher
from nearkin.schema.events import MAX_TEXT_BYTES
from nearkin.schema.queries import MAX_RESULTS
from workers.api import projection
from workers.api.titles import title_of

MAX_POINTS = 2500
_TITLE_CHARACTERS = 160
_MOST_NEW_SHARE = 0.2


class Point(msgspec.Struct, omit_defaults=True):
    """`place` is x and y from 0 to 1, or null for a document without codes. `topic` is the number of a `Topic`."""

    id: str
    title: str | None
    place: tuple[float, float] | None
    topic: int | None = None


class Topic(msgspec.Struct):
    topic: int
    name: str


class Map(msgspec.Struct, omit_defaults=True):
    """`points` is a sample of the `documents`."""

    model: str | None
    documents: int
    points: list[Point]
    topics: list[Topic] = []


class Sought(msgspec.Struct, forbid_unknown_fields=True):
    ids: Annotated[list[str], Meta(max_length=MAX_RESULTS)] = []
    text: Annotated[str, Meta(max_length=MAX_TEXT_BYTES)] | None = None


class Found(msgspec.Struct):
    """Unknown ids are left out. `text` is the place of the text."""

    model: str | None
    points: list[Point]
    text: tuple[float, float] | None


class _Layout(NamedTuple):
    model: str | None
    number_of: dict[bytes, int]  # by the bytes of a vector, so that an edited document moves
    vectors: Array
    places: Array

    def places_of(self, vectors: Array) -> list[tuple[float, float] | None]:
        if not self.number_of:
            return [None] * len(vectors)
        numbers = np.array([self.number_of.get(vector.tobytes(), -1) for vector in vectors], np.int64)
        places, new = self.places[numbers], numbers < 0
        places[new] = projection.place(vectors[new], self.vectors, self.places)
        coded: Array = np.count_nonzero(vectors, axis=1)
        return [(x, y) if known else None for (x, y), known in zip(places.round(4).tolist(), coded, strict=True)]


class _Documents(NamedTuple):
    ids: list[str]
    titles: list[str | None]
    vectors: Array
    topics: list[int | None]

    def points(self, layout: _Layout) -> list[Point]:
        return list(map(Point, self.ids, self.titles, layout.places_of(self.vectors), self.topics))


class CollectionMap:
    """Thread-safe. Points keep their places until the model changes or a fifth of the sample is new."""

    def __init__(self) -> None:
        self._layout: _Layout | None = None
        self._projecting = threading.Lock()

    def map(self, searcher: Searcher) -> Map:
        index, sample = searcher.snapshot, _sample(searcher)
        topics = _topics(index)
        names = [Topic(number, topics.name(number)) for number in range(len(topics))] if topics else []
        return Map(index.model_name, len(index), sample.points(self._layout_for(searcher, sample)), names)

    def find(self, searcher: Searcher, sought: Sought) -> Found:
        index, layout, text = searcher.snapshot, self._layout, None
        if not layout or layout.model != index.model_name:
            layout = self._layout_for(searcher, _sample(searcher))
        documents = _documents(searcher, [row for row in map(index.find, sought.ids) if row is not None])
        if sought.text is not None:
            (text,) = layout.places_of(probes_of(index, [sought.text])[0].codes(index).vectors)
        return Found(index.model_name, documents.points(layout), text)

    def _layout_for(self, searcher: Searcher, sample: _Documents) -> _Layout:
        distinct = {vector.tobytes(): vector for vector in sample.vectors if vector.any()}
        with self._projecting:
            layout, model = self._layout, searcher.snapshot.model_name
            new = len(distinct.keys() - layout.number_of.keys()) if layout else 0
            if not layout or layout.model != model or new > _MOST_NEW_SHARE * len(distinct):
                vectors = np.array(list(distinct.values()))
                numbers = {key: number for number, key in enumerate(distinct)}
                layout = self._layout = _Layout(model, numbers, vectors, projection.project(vectors))
            return layout


def _topics(snapshot: Snapshot) -> Topics | None:
    """Their words come from every document, hidden or not."""
    return snapshot.model.topics if snapshot.model and not snapshot.filtered else None


def _sample(searcher: Searcher) -> _Documents:
    """The documents whose ids hash lowest: the same on every replica, and changed little by an upload."""
    index = searcher.snapshot
    rows, ties = np.flatnonzero(index.alive), index.rows.ties
    if len(rows) > MAX_POINTS:
        rows = rows[np.argpartition(ties[rows], MAX_POINTS)[:MAX_POINTS]]
    return _documents(searcher, rows[np.argsort(ties[rows])].tolist())


def _documents(searcher: Searcher, rows: list[int]) -> _Documents:
    index = searcher.snapshot
    codes, topics = index.codes(rows), _topics(index)
    main = topics.nearest(codes)[0].tolist() if topics else [-1] * len(rows)
    ids = [index.ids[row].decode() for row in rows]
    titles = [(title := title_of(index, row)) and title[:_TITLE_CHARACTERS] for row in rows]
    return _Documents(ids, titles, codes.vectors, [None if each < 0 else each for each in main])
