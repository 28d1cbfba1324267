"""Codes as they are stored: the model's name, the vector in half precision, then the bits."""

from collections.abc import Sequence

import numpy as np

from dbn.kernels.compiled import Array
from dbn.model.lexicon import Weighted
from dbn.model.model import Codes, Model
from dbn.text.bags import Bags
from indexer.store.records import Record

_SHORTEST = np.float32(1e-9)


def bags_of(records: Sequence[Record]) -> Bags:
    return Bags.from_blobs([record.bag for record in records])


def encode(model: Model, bags: Bags) -> list[bytes]:
    packed: list[bytes] = _pack(model, model.encode_bags(bags)).tolist()
    return packed


def is_current(model: Model, record: Record) -> bool:
    return record.codes.startswith(bytes.fromhex(model.name)) and len(record.codes) == _size(model)


def of_records(model: Model, records: Sequence[Record], bags: Bags) -> Codes:
    """This model's codes for the records, whose bags are given. Stored codes are only a cache."""
    if (stored := _stored(model, records)) is None:
        return of_terms(model, model.lexicon.weigh(bags.terms))
    return _restored(stored["vector"], stored["bits"].copy())


def of_terms(model: Model, weighted: Weighted) -> Codes:
    """Rounded as stored codes are, so that an answer does not depend on where its codes came from."""
    vectors, bits, _ = model.encode(weighted)
    return _restored(vectors.astype(np.float16), bits)


def _stored(model: Model, records: Sequence[Record]) -> Array | None:
    """None unless all are this model's, and undamaged: a vector has length 1, or 0 if no word is known."""
    stored = [record.codes for record in records]
    if set(map(len, stored)) - {_size(model)}:
        return None
    packed = np.frombuffer(b"".join(stored), _layout(model))
    if packed["model"].tobytes() != bytes.fromhex(model.name) * len(stored):
        return None
    with np.errstate(invalid="ignore"):
        lengths = np.linalg.norm(packed["vector"].astype(np.float32), axis=1)
    return packed if ((abs(lengths - 1) < 0.01) | (lengths == 0)).all() else None


def _size(model: Model) -> int:
    return 8 + 2 * model.dimensions + model.bits // 8


def _layout(model: Model) -> np.dtype[np.void]:
    return np.dtype([("model", "V8"), ("vector", "<f2", (model.dimensions,)), ("bits", "u1", (model.bits // 8,))])


def _pack(model: Model, codes: Codes) -> Array:
    packed = np.empty(len(codes.known), _layout(model))
    packed["model"], packed["vector"], packed["bits"] = np.void(bytes.fromhex(model.name)), codes.vectors, codes.bits
    return packed.view(f"V{packed.itemsize}")


def _restored(rounded: Array, bits: Array) -> Codes:
    vectors = rounded.astype(np.float32)
    lengths = np.sqrt(np.add.reduce(vectors * vectors, 1))  # rounding has moved them off 1
    vectors /= np.maximum(lengths, _SHORTEST)[:, None]
    return Codes(vectors, bits, lengths.astype(np.bool_))
