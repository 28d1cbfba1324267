"""Hostile inputs, each decided by the `random.Random` that it is given."""

import json

from tests.dbn.text.harsh import ALPHABET

PIECES = [
    *ALPHABET,
    *("word", "Word", "l'eau", "'s", "C++", "\r\n", "-\n", "\x1f", "3.5", "aB3x" * 16, "data:;base64,", "ungen", "ами"),
    *(
        "<p>",
        "</p>",
        '<a title="',
        '">',
        "<!--",
        "-->",
        "<style>",
        "</style>",
        "&lt;",
        "&#",
        "&#xD800;",
        "\x1b[0m",
        "[0m",
    ),
]
SYNTAX = [
    *(bytes([each]) for each in b"\"'\\,;\t\r\n[]{}:#-. 0\0\x80\xff"),
    *(b"\xef\xbb\xbf", b"\xff\xfe", b"\\ud800", b"null", b"NaN", b"1e999", b"9" * 30, b"//", b'"id"', b"\xed\xa0\x80"),
]
KEYS = ["id", "text", "title", "meta", "label", "version", "deleted", "a", "A", "a.b", "", "or", "and"]
SCALARS = [
    *(None, True, False, 0, -1, 1.5, 1e308, float("nan"), float("inf"), 2**53 + 1, 2**64, 10**400),
    *("", "x", "7", "1e999", "²", "2026-01-31", "0000-00-00", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00+05:00"),
]


def size(chance, most):
    """As often under ten as in the thousands."""
    return int((most + 1) ** chance.random()) - (chance.random() < 0.1)


def text(chance, most=200):
    def piece():
        return chr(size(chance, 0x10FFFF)) if chance.random() < 0.1 else chance.choice(PIECES)

    few = [piece() for _ in range(1 + size(chance, 8))]
    if chance.random() < 0.5:
        return "".join(chance.choices(few, k=size(chance, most)))
    return piece() + "".join(few) * size(chance, most) + piece()


def value(chance, keys=KEYS, depth=3):
    kind = chance.randrange(5 if depth else 3)
    if kind < 3:
        return chance.choice(SCALARS) if kind else text(chance, 5)
    items = [value(chance, keys, depth - 1) for _ in range(size(chance, 4))]
    return items if kind == 3 else {chance.choice(keys): item for item in items}


def record(chance):
    usual = {"id": str(chance.randrange(100)), "text": text(chance, 10), "meta": {"a": value(chance)}}
    return usual | {chance.choice(KEYS): value(chance) for _ in range(size(chance, 2))}


def as_json(data):
    return json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace")


def damaged(chance, data, pieces=SYNTAX):
    data = bytearray(data)
    for _ in range(size(chance, 6)):
        at = chance.randint(0, len(data))
        end = at + size(chance, 20)
        match chance.randrange(5):
            case 0 if at < len(data):
                data[at] ^= 1 << chance.randrange(8)
            case 1:
                data[at:end] = chance.randbytes(size(chance, 8))
            case 2:
                data[at:at] = chance.choice(pieces) * size(chance, chance.choice([2, 5000]))
            case 3:
                data[at:end] *= size(chance, 300)
            case _:
                del data[at : chance.choice([end, None])]
    return bytes(data)
