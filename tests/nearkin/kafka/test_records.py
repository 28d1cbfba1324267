import struct
import tracemalloc

import pytest
import snappy
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.util import calc_crc32c

from nearkin.kafka import records
from nearkin.kafka.records import Batch, Damaged
from nearkin.schema.errors import BadInput

CODECS = range(5)
HEADER = 61


def built(values, codec=0, headers=()):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 1 << 30)
    for offset, value in enumerate(values):
        builder.append(offset, 1000, b"k%d" % offset, value, list(headers))
    return bytearray(builder.build())


def resealed(data):
    struct.pack_into(">I", data, 17, calc_crc32c(bytes(data[21:])))
    return data


def values_of(data, start=0):
    return [message[3] for message in Batch(data, start)]


@pytest.mark.parametrize("codec", CODECS)
def test_records_are_whole_across_chunks(codec, monkeypatch):
    monkeypatch.setattr(records, "_CHUNK_BYTES", 2100)
    values = [None if size % 7 == 0 else bytes([size % 251]) * size for size in range(0, 40_000, 397)]
    assert values_of(built(values, codec)) == values
    assert values_of(built(values, codec), start=40) == values[40:]


def test_other_ways_to_compress():
    plain = built([b"a" * 99, b"b" * 99])
    body = bytes(plain[HEADER:])
    two_frames = zstandard.compress(body[:50]) + zstandard.compress(body[50:])
    for codec, packed in ((2, snappy.compress(body)), (4, two_frames)):
        plain[22] = codec
        assert values_of(resealed(plain[:HEADER] + packed)) == [b"a" * 99, b"b" * 99]


@pytest.mark.parametrize("codec", CODECS[1:])
def test_a_record_that_unpacks_to_too_much_is_passed_in_little_memory(codec, monkeypatch):
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 1 << 20)
    data = built([b"before", bytes(16 << 20), *[bytes(200_000)] * 80, b"after"], codec)
    tracemalloc.start()
    found = [(key, value if isinstance(value, BadInput) else len(value)) for _, _, key, value, _ in Batch(data, 0)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    key, refusal = found.pop(1)
    assert key == b"k1" and "over the limit of 1,048,576" in str(refusal)
    assert [size for _, size in found] == [6, *[200_000] * 80, 5]
    assert peak < 8 << 20


def test_too_many_headers_refuse_their_record():
    (value,) = values_of(built([b"x"], headers=[("h", bytes(records.MAX_HEADER_BYTES))]))
    assert "headers" in str(value)


def test_a_damaged_length_passes_over_no_other_batch():
    data = built([b"a", b"b", b"c"])
    data[-1] ^= 1
    assert (Batch(data, 0).offset, "0 to 2 is damaged: its checksum" in str(*values_of(data))) == (2, True)
    data[24] ^= 0x40
    assert Batch(data, 0).offset == 0


@settings(max_examples=300)
@given(st.sampled_from(CODECS), st.lists(st.tuples(st.integers(21, 400), st.integers(0, 255))), st.integers(0, 60))
def test_any_damage_gives_rising_offsets_and_at_most_one_reason_at_the_end(codec, changes, cut):
    data = built([b"word " * 20, None, b"x" * 70], codec, [("name", b"value")])
    for at, byte in changes:
        data[21 + at % (len(data) - 21)] = byte
    batch = Batch(resealed(data[: max(HEADER, len(data) - cut)]), 0)
    messages = list(batch)
    offsets = [message[0] for message in messages]
    assert offsets == sorted(set(offsets)) and all(0 <= offset <= batch.offset for offset in offsets)
    assert not any(isinstance(message[3], Damaged) for message in messages[:-1])
    if cut and not changes and not codec:
        assert isinstance(messages[-1][3], Damaged)
