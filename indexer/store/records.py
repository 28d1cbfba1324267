"""Where things are in Redis and how a record is packed. docs/storage.md describes the same for other languages."""

import struct
import zlib
from typing import Any, NamedTuple

import msgspec

FORMAT = 1
# Hash tags whose slots are evenly spaced, so that a cluster's primaries get equal shares.
SHARD_TAGS = ("ma", "qp", "dj", "wz", "lg", "pv", "uh", "iy", "ly", "ph", "uv", "yc", "rz", "qn", "dt", "ha")
SHARDS = len(SHARD_TAGS)
DIGEST_BYTES = 8

_HEADER = struct.Struct("<HBII")


class ShardKeys(NamedTuple):
    documents: str
    state: str
    log: str
    absent: str
    expiries: str


def shard_keys(collection: str) -> list[ShardKeys]:
    return [ShardKeys(*(f"nearkin:{collection}:{{{tag}}}:{name}" for name in ShardKeys._fields)) for tag in SHARD_TAGS]


def common_key(collection: str, name: str) -> str:
    return f"nearkin:{collection}:{{common}}:{name}"


def shard_of(document_id: bytes) -> int:
    return zlib.crc32(document_id) % SHARDS


class Info(msgspec.Struct, omit_defaults=True, gc=False):
    title: str | None = None
    meta: dict[str, Any] | None = None
    label: str | None = None


encode_info = msgspec.json.Encoder().encode
decode_info = msgspec.json.Decoder(Info).decode
_decode_patches = msgspec.json.Decoder(dict[str, tuple[str, str]]).decode


class Record(msgspec.Struct, gc=False):
    """A stored document. `info` is an `Info` as JSON, with every patch applied."""

    id: bytes
    codes: bytes
    version: bytes
    info: bytes
    digest: bytes
    bag: bytes


def pack_record(codes: bytes, version: bytes, info: bytes, patches: bytes, digest: bytes, bag: bytes) -> bytes:
    header = _HEADER.pack(len(codes), len(version), len(info), len(patches))
    return b"".join((header, codes, version, info, patches, digest, bag))


def pack_patches(meta: dict[str, Any]) -> bytes:
    """Values travel as JSON text, because Lua would round large numbers."""
    return msgspec.json.encode({key: msgspec.json.encode(value).decode() for key, value in meta.items()})


def unpack_record(document_id: bytes, packed: bytes) -> Record:
    codes_size, version_size, info_size, patches_size = _HEADER.unpack_from(packed)
    version_at = _HEADER.size + codes_size
    info_at = version_at + version_size
    patches_at = info_at + info_size
    digest_at = patches_at + patches_size
    bag_at = digest_at + DIGEST_BYTES
    info = packed[info_at:patches_at]
    if patches_size:
        info = _patched(info, packed[patches_at:digest_at])
    codes, version = packed[_HEADER.size : version_at], packed[version_at:info_at]
    return Record(document_id, codes, version, info, packed[digest_at:bag_at], packed[bag_at:])


def _patched(packed_info: bytes, patches: bytes) -> bytes:
    info = decode_info(packed_info)
    meta = info.meta or {}
    for key, (_, value) in sorted(_decode_patches(patches).items()):
        if value == "null":
            meta.pop(key, None)
        else:
            meta[key] = msgspec.json.decode(value)
    info.meta = meta or None
    return encode_info(info)
