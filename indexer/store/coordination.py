"""What trainers and the commands that follow them share through Redis: requests, progress and the last attempt."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from dbn.recipe import Recipe
from indexer.store.registry import Command, ModelRecord
from indexer.store.store import Store
from nearkin.settings import Settings

T = TypeVar("T")


class Attempt(msgspec.Struct, kw_only=True):
    """The collection as it was when training was last tried, however that ended."""

    finished: float = 0
    seconds: float = 0
    documents: int = 0
    changes: int = 0
    made_live: bool = False
    had_model: bool = False
    drifted: int = 0  # changes since the stream began to drift, if it was drifting


class Progress(msgspec.Struct):
    stage: str
    done: int
    total: int


class Request(msgspec.Struct):
    """What to train. With `force`, a sound candidate goes live even if it is worse than the live model."""

    recipe: Recipe
    teacher: str
    force: bool = False


class Outcome(msgspec.Struct):
    """How a training ended, and up to which request it answers."""

    request: int = 0
    record: ModelRecord | None = None
    error: str | None = None


class Coordination:
    def __init__(self, store: Store) -> None:
        self._redis, self._key = store.redis, store.key

    def request(self, settings: Settings, force: bool = False) -> int:
        """Ask for a training with these settings' recipe. Returns a number that `Outcome.request` will reach."""
        self.post("request", Request(recipe_of(settings), teacher_of(settings), force))
        return int(self._redis("INCRBY", self._key("requests"), 1))

    def pending(self) -> tuple[int, Request | None]:
        """The latest request's number, and the request if it is still to be answered."""
        number = self.read("requests", int) or 0
        return number, self.read("request", Request) if number > self.outcome().request else None

    def outcome(self) -> Outcome:
        return self.read("outcome", Outcome) or Outcome()

    def last_attempt(self) -> Attempt:
        return self.read("attempt", Attempt) or Attempt()

    def read(self, name: str, kind: type[T]) -> T | None:
        stored = self._redis("GET", self._key(name))
        return msgspec.json.decode(stored, type=kind) if stored else None

    def post(self, name: str, value: Any, seconds: float | None = None) -> None:
        expiry = ("PX", int(seconds * 1000)) if seconds else ()
        self._redis("SET", self._key(name), msgspec.json.encode(value), *expiry)


def setting(name: str, value: Any) -> Command:
    """The same as `Coordination.post`, for a guarded write."""
    return "SET", name, msgspec.json.encode(value)


def teacher_of(settings: Settings) -> str:
    """A folder by its whole path, since the trainer may run in another."""
    name = settings.teacher.strip()
    if name.lower() in ("auto", "none", ""):
        return name.lower() or "auto"
    return str(folder.absolute()) if (folder := Path(name).expanduser()).is_dir() else name


def recipe_of(settings: Settings) -> Recipe:
    layers = tuple(map(int, settings.layers.replace(",", "-").split("-"))) if settings.layers else None
    return Recipe.named(settings.recipe, settings.vocabulary, layers, settings.dimensions, settings.bits, settings.seed)
