"""Where things are in Redis and how a record is packed. docs/reference/storage.md describes the same."""

import struct
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

FORMAT = 2
# Hash tags whose slots are evenly spaced, so that a cluster's primaries get equal shares.
SHARD_TAGS = ("ma", "qp", "dj", "wz", "lg", "pv", "uh", "iy", "ly", "ph", "uv", "yc", "rz", "qn", "dt", "ha")
SHARDS = len(SHARD_TAGS)
DIGEST_BYTES = 8

_HEADER = struct.Struct("<HBII")
_PICK = struct.Struct("<BBH")


class ShardKeys(NamedTuple):
    documents: str
    state: str
    log: str
    remembered: str
    expiries: str
    absent: str
    embeddings: str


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
    """A stored document. `info` is an `Info` as JSON, with every patch applied. `decode_picks` reads `picks`."""

    id: bytes
    codes: bytes
    version: bytes
    info: bytes
    digest: bytes
    bag: bytes
    picks: bytes = b""


def pack_record(codes: bytes, version: bytes, info: bytes, patches: bytes, digest: bytes, bag: bytes) -> bytes:
    header = _HEADER.pack(len(codes), len(version), len(info), len(patches))
    return b"".join((header, codes, version, info, patches, digest, bag))


def pack_version(version: int | None) -> bytes:
    return b"" if version is None else b"%d" % version


def pack_patches(meta: dict[str, Any]) -> bytes:
    """Values travel as JSON text, because Lua would round large numbers."""
    return msgspec.json.encode({key: msgspec.json.encode(value).decode() for key, value in meta.items()})


def pack_picks(ids: Iterable[bytes], by: bool) -> bytes:
    """In the place of a record's patches: the ids that it picked or, with `by`, that picked it."""
    return b"\0" + b"".join(_PICK.pack(by, 1, len(id)) + id for id in ids)


def decode_picks(packed: bytes) -> tuple[dict[bytes, int], dict[bytes, int]]:
    """How often the document picked each id, and how often each id picked it. A pair counts if both ends list it."""
    picks: tuple[dict[bytes, int], dict[bytes, int]] = {}, {}
    at = 0
    while at < len(packed):
        by, count, size = _PICK.unpack_from(packed, at)
        at += _PICK.size + size
        if at > len(packed) or by > 1:
            raise ValueError("damaged picks")
        picks[by][packed[at - size : at]] = count
    return picks


def unpack_record(document_id: bytes, packed: bytes) -> Record | None:
    """None if it is damaged. Its codes are only a cache, and `damage.intact` checks its bag."""
    try:
        codes_size, version_size, info_size, patches_size = _HEADER.unpack_from(packed)
        version_at = _HEADER.size + codes_size
        info_at = version_at + version_size
        patches_at = info_at + info_size
        digest_at = patches_at + patches_size
        bag_at = digest_at + DIGEST_BYTES
        info, version = packed[info_at:patches_at], packed[version_at:info_at]
        patches = picks = b""
        if patches_size:
            patches, _, picks = packed[patches_at:digest_at].partition(b"\0")
            decode_picks(picks)
        if patches:
            info = _patched(info, patches)
        else:
            decode_info(info)
        if version_size and not version.isdigit():
            version = b"%d" % int(version.removesuffix(b"+"))
        document_id.decode()
    except (struct.error, ValueError, RecursionError):
        return None
    if bag_at > len(packed):
        return None
    codes = packed[_HEADER.size : version_at]
    return Record(document_id, codes, version, info, packed[digest_at:bag_at], packed[bag_at:], picks)


def unpack_patches(packed: bytes) -> dict[str, Any]:
    """The patched keys of a record that is not damaged, with None for one that was removed."""
    *sizes, patches_size = _HEADER.unpack_from(packed)
    at = _HEADER.size + sum(sizes)
    return _patch_values(packed[at : at + patches_size].partition(b"\0")[0] or b"{}")


def _patch_values(patches: bytes) -> dict[str, Any]:
    return {key: msgspec.json.decode(value) for key, (_, value) in sorted(_decode_patches(patches).items())}


def _patched(packed_info: bytes, patches: bytes) -> bytes:
    info = decode_info(packed_info)
    meta = info.meta or {}
    for key, value in _patch_values(patches).items():
        if value is None:
            meta.pop(key, None)
        else:
            meta[key] = value
    info.meta = meta or None
    return encode_info(info)
