"""Each target makes an input and checks it. A parser may refuse with its own error, and with no other."""

import csv
import functools
import io
import json
import re
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from kafka.record.util import calc_crc32c
from safetensors.numpy import load, save

from dbn.errors import ModelError
from dbn.model import model as model_file
from dbn.model.lexicon import Lexicon
from dbn.model.model import Model
from dbn.text.analyzer import MAX_BAG_CHARACTERS, analyze, retitled, terms_of
from dbn.text.bags import Bags, hash_words
from indexer.index.filters import Filters
from indexer.index.meta import MetaBatch
from indexer.store.records import decode_info, pack_record, unpack_patches, unpack_record
from nearkin import readers
from nearkin.kafka.broker import NATIVE_HEADER
from nearkin.kafka.records import Batch
from nearkin.readers import markup
from nearkin.readers.mapping import Mapping
from nearkin.schema import conditions, events
from nearkin.schema.errors import BadInput
from tests.fuzz.inputs import KEYS, SCALARS, as_json, damaged, record, size, text, value
from tests.support import TOPICS, planted_text, small_model

CHECKED_FROM, BATCH_HEADER = 21, 61


def make_texts(chance):
    longest = 60_000 if chance.random() < 0.01 else 300
    return [chance.choice(["", " "]).join(text(chance, longest) for _ in range(size(chance, 4))) for _ in range(3)]


def check_texts(texts):
    titles = [None, *(each[:60] for each in texts)][: len(texts)]
    made = analyze(texts, titles)
    stored = Bags.from_blobs(made.blobs())
    for terms in (stored.terms, terms_of(texts, titles)):
        assert all(map(np.array_equal, terms, made.terms))
    for row, blob in enumerate(made.blobs()):
        assert analyze([texts[row]], [titles[row]]).blobs() == [blob]
        assert sum(map(len, stored.words(row))) <= MAX_BAG_CHARACTERS and all(stored.words(row))
    check_bags(made.blobs())


def make_bags(chance):
    return [damaged(chance, blob) for blob in analyze([text(chance, 30)] * 4, [text(chance, 3)] * 4).blobs()]


def check_bags(blobs):
    bags = Bags.from_blobs(blobs)
    words = [word for row in range(len(bags)) for word in bags.words(row)]
    assert np.array_equal(hash_words(words), bags.terms.hashes)
    assert bags.with_counts(bags.terms.counts.clip(1)).spell(np.ones(len(words), np.bool_)) == words
    for lexicon in (Lexicon.fit(bags), _model().lexicon):
        stems = lexicon.stems(bags).hashes
        assert len(set(zip(bags.terms.hashes, stems, strict=True))) == len(set(bags.terms.hashes))
    _use(_model(), Bags.from_blobs([*blobs, *(retitled(blob, "old", "new") for blob in blobs[:1])]))


def make_record(chance):
    info = as_json({"title": text(chance, 3), "meta": {"a": value(chance)}})
    patches = as_json({chance.choice(KEYS): ["1", json.dumps(value(chance))]}) * chance.randrange(2)
    parts = [bytes(44), chance.choice([b"", b"12", b"3+"]), info, patches, bytes(8), b"bag"]
    if chance.random() < 0.5:
        return damaged(chance, pack_record(*parts))
    at = chance.randrange(1, 4)
    parts[at] = damaged(chance, parts[at])[: 255 if at == 1 else None]
    return pack_record(*parts)


def check_record(packed):
    if found := unpack_record(b"id", packed):
        Filters().extend(0, MetaBatch([decode_info(found.info).meta or {}]))
        unpack_patches(packed)
        int(found.version or 0)


def make_batch(chance):
    """A batch, and a damaged copy whose checksum is made to fit."""
    builder, offset = DefaultRecordBatchBuilder(2, chance.randrange(5), False, -1, -1, -1, 1 << 30), 0
    for _ in range(2 + size(chance, 20)):
        key, own = (chance.choice([None, b"", chance.randbytes(size(chance, 300))]) for _ in range(2))
        headers = chance.choices([NATIVE_HEADER, ("é", None), ("", b""), (NATIVE_HEADER[0], key)], k=size(chance, 3))
        builder.append(offset, size(chance, 1 << 62), key, own, headers)
        offset += 1 + size(chance, 1000)
    data = bytes(builder.build())
    changed = damaged(chance, data[CHECKED_FROM:]).ljust(BATCH_HEADER - CHECKED_FROM)
    return data, data[: CHECKED_FROM - 4] + calc_crc32c(changed).to_bytes(4) + changed


def check_batch(batches):
    sound, changed = batches
    records = DefaultRecordBatch(sound)
    headed = [(r.offset, r.timestamp, r.key, r.value, {name.encode(): own for name, own in r.headers}) for r in records]
    assert list(Batch(sound, 0)) == headed
    offsets = [message[0] for message in Batch(changed, 0)]
    assert offsets == sorted(set(offsets))


def make_event(chance):
    return damaged(chance, as_json(record(chance)))


def check_event(data):
    try:
        event = events.decode(data, data[:5])
    except BadInput:
        return
    assert events.encode(events.decode(events.encode(event))) == events.encode(event)
    Filters().extend(0, MetaBatch([event.meta or {}]))


def make_json(chance):
    records = [as_json(record(chance)) for _ in range(size(chance, 5))]
    return damaged(chance, chance.choice([b"\n".join(records), b"[%s]" % b",".join(records)]))


def make_csv(chance):
    out, columns = io.StringIO(), ["id", "text", *chance.sample(KEYS, 2)]
    rows = [[row.get(column) for column in columns] for row in (record(chance) for _ in range(size(chance, 6)))]
    csv.writer(out, delimiter=chance.choice(",;\t|"), escapechar="\\").writerows([columns, *rows])
    return damaged(chance, out.getvalue().encode(chance.choice(["utf-8", "utf-8", "utf-16", "cp1252"]), "replace"))


def check_file(suffixes, data):
    with tempfile.TemporaryDirectory() as folder:
        for suffix in suffixes:
            Path(folder, "file" + suffix).write_bytes(data)
        for item in readers.read([folder], Mapping()):
            if isinstance(item, events.Event):
                events.decode(events.encode(item))


def make_page(chance):
    head = chance.choice(["", "---\ntitle: a\ntags: [b, c]\nd:\n  - e\n---\n", '+++\ntitle = "a"\n+++\n'])
    pieces = re.split(b" ", b"> * [ ![ ]( ` {{ {% <div> <table> <sup> --- : &a *a")
    return damaged(chance, f"{head}# Title\n\n{text(chance, 30)}".encode(errors="replace"), [b"\n", b" ", *pieces])


def check_page(data):
    for reader in (markup.markdown, markup.mdx, markup.html):
        with suppress(BadInput):
            reader(data)


def make_conditions(chance):
    if chance.random() < 0.5:
        keys = [*KEYS[-5:], *conditions.RANGES, "in", "not", "exists"]
        return {chance.choice(KEYS[-6:]): value(chance, keys)}
    pieces = [*KEYS[-6:], *map(str, SCALARS), "=", "!=", ">=", "<", ",", '"', " ", " OR ", " EXISTS", " NOT", "\n"]
    start = chance.choice(["", "a=", "a>", "a<="])
    return [
        start
        + "".join(chance.choice(pieces) * size(chance, chance.choice([2, 2, 3000])) for _ in range(size(chance, 5)))
    ]


def check_conditions(where):
    filters = Filters()
    filters.extend(0, MetaBatch([{"a": each, "A": {"b": [each]}} for each in (1, 2**60, "x", "2026-01-31", True)]))
    with suppress(BadInput):
        assert len(filters.passing(conditions.parse(where), 5)) == 5


def make_model(chance):
    """Damage to a tensor, in a file whose name is then made to fit. Else the name would catch it all."""
    data = _model().to_bytes()
    if chance.random() < 0.2:
        header = 8 + int.from_bytes(data[:8], "little")
        changed = damaged(chance, data[8:header])
        return (len(changed).to_bytes(8, "little") + changed + data[header:],)
    tensors = load(data)
    for name in chance.sample(sorted(tensors), 1 + (chance.random() < 0.2)):
        tensor = tensors.pop(name).copy()
        match chance.randrange(6):
            case 0 | 1:
                odd = [0, -1, 1, 2**31 - 1, -(2**31), 10, 255, 1e38, -1e38, float("nan"), len(tensor)]
                with np.errstate(all="ignore"):
                    places = chance.choice([chance.randrange(tensor.size), slice(None)])
                    tensor.flat[places] = np.array(chance.choice(odd)).astype(tensor.dtype)
                tensors[name] = tensor
            case 2:
                shape = [max(0, side + chance.choice([-side, -8, -1, 0, 0, 1, 16])) for side in tensor.shape]
                tensors[name] = np.resize(tensor, shape)
            case 3:
                tensors[name] = np.ascontiguousarray(chance.choice([tensor[None], tensor.ravel(), tensor.T]))
            case 4:
                tensors[name] = tensor.astype(chance.choice([np.uint8, np.int32, np.int64, np.float64]))
    metadata = {"format": model_file.FORMAT, "analyzer": 2, "name": model_file._name(tensors), "info": {}}
    return (save(tensors, {"nearkin": json.dumps(metadata)}),)


def check_model(data):
    try:
        model = Model.from_bytes(*data)
    except ModelError:
        return
    with np.errstate(all="ignore"):
        _use(model, analyze(["", "unknown words", " ".join(_model().lexicon.words), planted_text(1)]))


@functools.cache
def _model():
    from dbn.training.classifier import fit_classifier
    from dbn.training.topics import fit_topics

    model, bags = small_model(), analyze([planted_text(number) for number in range(240)])
    labels = [str(number % TOPICS) for number in range(len(bags))]
    return model.with_parts(fit_classifier(model, bags, labels, device="cpu"), fit_topics(model, bags, TOPICS, 0))


def _use(model, bags):
    weighted = model.lexicon.weigh(bags.terms)
    codes = model.encode(weighted)
    assert np.isfinite(codes.vectors).all()
    model.ranking.weigh(bags)
    if model.classifier:
        model.classifier.predict(weighted)
        model.classifier.reasons(weighted, len(bags) - 1, 3)
    if model.topics:
        model.topics.distribution(codes)


TARGETS = {
    "analyzer": (make_texts, check_texts),
    "bags": (make_bags, check_bags),
    "records": (make_record, check_record),
    "kafka": (make_batch, check_batch),
    "events": (make_event, check_event),
    "json": (make_json, functools.partial(check_file, [".json", ".jsonl"])),
    "csv": (make_csv, functools.partial(check_file, [".csv", ".tsv"])),
    "pages": (make_page, check_page),
    "conditions": (make_conditions, check_conditions),
    "models": (make_model, check_model),
}
