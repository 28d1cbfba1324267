"""Indexes that need no store."""

from dbn.text.analyzer import analyze
from indexer.search.searcher import Searcher
from indexer.store.records import Info, Record, encode_info
from nearkin.schema.queries import Query


def records(texts, metas=None):
    """`texts` is a dict by id."""
    infos = [encode_info(Info(meta=meta)) for meta in metas or [None] * len(texts)]
    bags = analyze(list(texts.values())).blobs()
    return [Record(id.encode(), b"", b"", info, b"", bag) for id, info, bag in zip(texts, infos, bags, strict=True)]


def answer(snapshot, **query):
    return Searcher(None, lambda: snapshot).related([Query(**query)])[0]


def found(snapshot, **query):
    return [hit.id for hit in answer(snapshot, **query).related]
