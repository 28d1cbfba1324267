"""Scoped keys: signed tokens (JWT) that read only the documents that meet their conditions."""

import hashlib
import math
import re
import time
from contextlib import suppress
from functools import cache

import jwt
import msgspec

from nearkin.schema import conditions, durations
from nearkin.schema.conditions import Where
from nearkin.schema.errors import BadInput

_FORM = re.compile(r"eyJ[\w-]*\.[\w-]+\.[\w-]*")
_MAX_BYTES = 8000  # what proxies allow a header


def is_scoped(key: str) -> bool:
    return bool(_FORM.fullmatch(key))


def scoped_key(key: str | None, where: Where, expires: str | float | None = None) -> str:
    """`key` is the read key or the write key. Neither gains anything by this: each reads every document already."""
    if not key or is_scoped(key):
        raise BadInput("a scoped key is made with the server's read key: set NEARKIN_READ_KEY")
    claims = {"where": conditions_required(where, "a scoped key")}
    if isinstance(where, dict):
        _refuse_truth_as_text(where)
    ending = {} if expires is None else {"exp": math.ceil(time.time() + durations.seconds(expires))}
    if len(token := jwt.encode(msgspec.to_builtins(claims | ending), secret_of(key), "HS256")) > _MAX_BYTES:
        raise BadInput(f"the conditions make a key of {len(token):,} bytes, over the limit of {_MAX_BYTES:,}")
    return token


def scope_of(token: str, keys: list[str]) -> Where:
    """Raises `BadInput` unless one of `keys` made it and it still holds."""
    for key in keys if len(token) <= _MAX_BYTES else ():
        with suppress(jwt.InvalidTokenError, RecursionError, msgspec.ValidationError):
            try:
                where = jwt.decode(token, secret_of(key), ["HS256"], {"require": ["where"]})["where"]
            except jwt.ExpiredSignatureError:
                raise BadInput("the API key has expired") from None
            return conditions_required(msgspec.convert(where, Where), "a scoped key")
    raise BadInput("the API key is wrong")


def conditions_required(where: Where, what: str) -> Where:
    """An empty variable must not come to mean every document."""
    if not conditions.parse(where):
        raise BadInput(f"{what} needs at least one condition, such as tenant=a")
    return where


def _refuse_truth_as_text(where: Where) -> None:
    """It would match 1, t and yes too, so a tenant who took the name "true" could read the tenant 1."""
    for key, operator, values in conditions.conditions_in(conditions.parse(where)):
        if operator == "in" and any(isinstance(each, str) and each.lower() in ("true", "false") for each in values):
            raise BadInput(f"as text, true or false under {key!r:.80} would match other values too: give a boolean")


@cache
def secret_of(key: str) -> jwt.Key:
    """Slow to derive, as whoever holds a token can test guesses at the key without asking the server."""
    return jwt.Key.from_secret(hashlib.scrypt(key.encode(), salt=b"nearkin scoped key", n=1 << 14, r=8, p=1, dklen=32))
