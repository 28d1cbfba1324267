"""The YAML, TOML or JSON that a site's pages begin with."""

import json
import math
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time
from functools import cache
from typing import Any

from nearkin.readers import dates
from nearkin.readers.source import NOT_UTF8, Content
from nearkin.schema.errors import BadInput
from nearkin.schema.events import MAX_META_BYTES, MAX_META_DEPTH

MAX_BYTES = 4 * MAX_META_BYTES
_OPENING = re.compile(rb"\s*+(?:(---)[ \t]*+(yaml|toml|json)?|\+\+\+)[ \t]*+(?=[\r\n])")
_CLOSING = re.compile(rb"[\r\n](?:---+|\.\.\.|\+\+\+)[ \t]*+(?=[\r\n]|\Z)")
_OBJECT = re.compile(rb'\s*+\{\s*+"')
_FIRST_KEY = re.compile(rb"""(?:\s*+#.*+)*+\s*+["']?[\w.-]++["']? *+[:=]""")
_USUAL_KEY = re.compile(rb"^(?:title|draft|published|private|tags) *+[:=]", re.MULTILINE | re.IGNORECASE)
_LISTS = ("tags", "keywords", "categories")
_WORDS = ("tags", "keywords")
# YAML 1.1 would also read the country `no` as false, 01234 as octal, 12:30 as 750 and the version 1.10 as 1.1.
_YAML_TYPES = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "-?(?:0|[1-9][0-9]{0,14})",
    "float": r"-?(?:0|[1-9][0-9]{0,14})\.(?:0|[0-9]*[1-9])",
    "merge": "<<",
}

Front = dict[str, Any] | None


def split(data: bytes) -> tuple[Front, bytes]:
    """Front matter that cannot be read refuses its file, which may be a draft. Prose between two rules is kept."""
    if _OBJECT.match(data):
        with suppress(ValueError):  # Hugo's JSON has no fences
            head = data[:MAX_BYTES].decode(errors="surrogateescape").lstrip()
            found, end = json.JSONDecoder().raw_decode(head)
            return _plain(found), data.lstrip()[len(head[:end].encode()) :]
    if not (opening := _OPENING.match(data)):
        return None, data
    start = opening.end()
    closing = _CLOSING.search(data, start)
    block = data[start : closing.start()] if closing else b""
    try:
        if not closing:
            raise ValueError("the line that closes it is missing")
        if len(block) > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES >> 10} KiB")
        found = _parsed(block.decode(), is_toml=not opening[1] or opening[2] == b"toml")
        if not isinstance(found, dict) and re.sub(rb"#.*", b"", block).strip():
            raise ValueError("it is not keys with values")
    except UnicodeDecodeError:
        raise BadInput(NOT_UTF8) from None
    except (ValueError, RecursionError) as error:
        if _FIRST_KEY.match(data, start) or _USUAL_KEY.search(block) or not opening[1]:
            raise BadInput(f"its front matter cannot be read: {' '.join(str(error).split()):.200}") from None
        return None, data
    if found is None and block.strip():  # a heading between two rules, more likely than a comment
        return None, data
    return _plain(found or {}), data[closing.end() :]


def apply(front: Front, content: Content) -> Content:
    if not front:
        return content
    if isinstance(taxonomies := front.get("taxonomies"), dict):  # where Zola keeps tags
        front = taxonomies | front
    title, words, meta = "", list[str](), {}
    for key, value in front.items():
        name = key.lower()
        if name in _LISTS and isinstance(value, str):  # Jekyll parts them by spaces, and others by commas
            value = [item.strip() for item in value.split("," if "," in value else None) if item.strip()]
        if name in _WORDS:
            words += _scalars(value)
        if name == "title" and not isinstance(value, dict):
            title = " ".join(_scalars(value))
        elif value is not None:
            meta[key] = dates.iso(value) if isinstance(value, str) else value
    return Content(title or content.title, "\n".join(filter(None, (content.text, ", ".join(words)))), meta)


def _parsed(block: str, is_toml: bool) -> Any:
    if is_toml:
        return tomllib.loads(block.replace("\r\n", "\n").replace("\r", "\n"))
    import yaml  # type: ignore[import-untyped, unused-ignore]

    try:
        return yaml.load(block, _yaml_loader())
    except yaml.YAMLError as error:
        raise ValueError(str(error).replace('in "<unicode string>",', "at")) from None


@cache
def _yaml_loader() -> Any:
    import yaml  # type: ignore[import-untyped, unused-ignore]

    resolvers = [(f"tag:yaml.org,2002:{name}", re.compile(rf"(?:{form})\Z")) for name, form in _YAML_TYPES.items()]
    base = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return type("Loader", (base,), {"yaml_implicit_resolvers": {None: resolvers}})


def _plain(front: dict[Any, Any]) -> dict[str, Any]:
    """As JSON's values. YAML's aliases can stand for billions, so they are counted."""
    room = MAX_BYTES

    def plain(value: Any, depth: int) -> Any:
        nonlocal room
        room -= 1 + (len(value) if isinstance(value, str) else 0)
        if room < 0 or depth > MAX_META_DEPTH:
            raise BadInput(f"its front matter is over the limit of {MAX_BYTES >> 10} KiB or {MAX_META_DEPTH} levels")
        if isinstance(value, dict):
            return {str(plain(key, depth)): plain(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [plain(item, depth + 1) for item in value]
        if isinstance(value, float) and not math.isfinite(value):
            return None
        return value.isoformat() if isinstance(value, date | time) else value

    return plain(front, 0)


def _scalars(value: Any) -> Iterator[str]:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str | int | float):
            yield str(item)
