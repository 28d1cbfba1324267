"""Files beside the embedded store that have something of a collection's documents. Any of them may go at any time."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nearkin.settings import Settings


def folder(settings: Settings) -> Path | None:
    """The collection's. None unless the store is embedded."""
    return None if settings.redis_url else _root(settings.home_path) / settings.collection


def discard(settings: Settings) -> None:
    if own := folder(settings):
        shutil.rmtree(own, ignore_errors=True)


@contextmanager
def discarded(settings: Settings) -> Iterator[None]:
    """Around a delete: before it, in case this process is killed, and after it, for a file that was made meanwhile."""
    discard(settings)
    try:
        yield
    finally:
        discard(settings)


def discard_all(home: Path) -> None:
    shutil.rmtree(_root(home), ignore_errors=True)


def _root(home: Path) -> Path:
    return home / "redis" / "caches"
