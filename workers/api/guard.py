"""Who may ask what: API keys and, where no key is needed, the checks that keep other web pages out."""

import re
from enum import Enum, auto
from hmac import compare_digest

from litestar.exceptions import NotAuthorizedException, PermissionDeniedException

from nearkin.schema.conditions import Where
from nearkin.schema.errors import BadInput
from nearkin.schema.keys import is_scoped, scope_of
from nearkin.schema.messages import checked_key
from nearkin.settings import Settings

_LOOPBACK_HOST = re.compile(rb"(([a-z0-9-]+\.)*localhost\.?|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[a-z0-9_.:\[\]-]+")


class Access(Enum):
    PUBLIC = auto()
    SCOPED = auto()  # reads, and only through `Request.searcher`, so a scoped key may too
    READ = auto()
    WRITE = auto()


class Guard:
    def __init__(self, settings: Settings, on_loopback: bool) -> None:
        keys = [checked_key(key) for key in (settings.read_key, settings.write_key) if key is not None]
        if not keys and not on_loopback:
            raise BadInput(
                f"{settings.host} can be reached from other machines: set NEARKIN_READ_KEY, NEARKIN_WRITE_KEY or both"
            )
        if len(set(keys)) < len(keys):
            raise BadInput("NEARKIN_READ_KEY and NEARKIN_WRITE_KEY are equal, so whoever reads could write")
        self._read_key, self._write_key = (settings.read_key or "").encode(), (settings.write_key or "").encode()
        self._own_name = settings.host.lower().encode()
        self.has_keys, self._keys = bool(keys), keys
        self.origins = [each.rstrip("/") for each in (settings.cors_origins or "").lower().replace(",", " ").split()]
        if wrong := [each for each in self.origins if not _ORIGIN.fullmatch(each)]:
            raise BadInput(f"NEARKIN_CORS_ORIGINS has {wrong[0]!r:.80}, which is no origin like https://example.com")
        self._reading_is_open = on_loopback and not settings.read_key

    def check(self, access: Access, headers: dict[bytes, bytes]) -> Where | None:
        """Raises a 401 or a 403. Returns the conditions of a scoped key."""
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        key = key.strip() if scheme.lower() == b"bearer" else b""
        if access is Access.PUBLIC:
            if not self.has_keys:
                self._check_host(headers)
        elif key and is_scoped(token := key.decode("latin-1")) and not any(self._matches(key)):
            return self._scope(access, token)
        elif not self.has_keys or (access is not Access.WRITE and self._reading_is_open and not scheme):
            self._check_host(headers)
            self._check_origin(access, headers)
        else:
            self._check_key(access, key)
        return None

    def _matches(self, key: bytes) -> tuple[bool, bool]:
        return compare_digest(key, self._write_key), compare_digest(key, self._read_key)

    def _scope(self, access: Access, token: str) -> Where:
        if self._reading_is_open:  # its holder would only have to leave it out
            raise _unauthorized("a scoped key needs a server that has NEARKIN_READ_KEY")
        try:
            where = scope_of(token, self._keys)
        except BadInput as error:
            raise _unauthorized(str(error)) from None
        if access is not Access.SCOPED:
            cause = "write" if access is Access.WRITE else "use this route, which tells of the whole collection"
            raise PermissionDeniedException(f"a scoped key cannot {cause}")
        return where

    def _check_key(self, access: Access, key: bytes) -> None:
        if not key:
            raise _unauthorized("this needs an API key, sent as `Authorization: Bearer KEY`")
        writes, reads = self._matches(key)
        if not (writes or reads):
            raise _unauthorized("the API key is wrong")
        if access is Access.WRITE and not writes:
            cure = "send the write key" if self._write_key else "this server has no NEARKIN_WRITE_KEY"
            raise PermissionDeniedException(f"the read key cannot write: {cure}")

    def _check_host(self, headers: dict[bytes, bytes]) -> None:
        """A page can point its own name at 127.0.0.1, and the browser then takes this server for the page's own."""
        host = headers.get(b"host", b"localhost")
        if not _LOOPBACK_HOST.fullmatch(host) and host.lower().partition(b":")[0] != self._own_name:
            raise PermissionDeniedException("without an API key, the Host header must be localhost or 127.0.0.1")

    def _check_origin(self, access: Access, headers: dict[bytes, bytes]) -> None:
        origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site", b"none")
        if origin and access is not Access.WRITE and origin.decode("latin-1") in self.origins:
            return
        if site not in (b"none", b"same-origin") or origin not in (None, b"http://" + headers.get(b"host", b"")):
            raise PermissionDeniedException("a web page on another origin may not use this server")


def _unauthorized(message: str) -> NotAuthorizedException:
    return NotAuthorizedException(message, headers={"WWW-Authenticate": "Bearer"})
