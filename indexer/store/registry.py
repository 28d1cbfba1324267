"""The models in Redis, and the pointer to the live one."""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from dbn.errors import ModelError
from indexer.store.connection import script
from indexer.store.store import Store
from nearkin.schema.errors import BadInput, Unavailable

if TYPE_CHECKING:
    from dbn.model.model import Model

KEPT_MODELS = 4
KEPT_RECORDS = 50

_GUARDED = script("guarded")

# A command's name, the name of one of the collection's common keys, then its arguments.
Command = tuple[Any, ...]


class ModelRecord(msgspec.Struct, kw_only=True):
    """What is known of a candidate. Only an accepted one has weights, until it is pruned."""

    name: str
    created: float
    cause: str
    recipe: str
    documents: int
    seconds: float
    accepted: bool
    reason: str
    figures: dict[str, float]
    previous: str | None
    entries: list[int]  # how far each shard's change log had come: the model has seen nothing later
    profile: list[float]  # what its documents were like, for measuring drift
    teacher: str = ""  # which one, or why none


class Registry:
    def __init__(self, store: Store) -> None:
        self._store, self._redis, self._key = store, store.redis, store.key

    def live_name(self) -> str | None:
        name = self._redis("GET", self._key("live"))
        return name.decode() if name else None

    def live(self) -> "Model | None":
        name = self.live_name()
        return self.load(name) if name else None

    def load(self, name: str) -> "Model":
        """Raises `ModelError` if the weights are missing or damaged."""
        from dbn.model.model import Model  # which brings numba, and `status` and `models` do without

        model = Model.from_bytes(self.weights(name))
        if model.name != name:
            raise ModelError(f"the weights stored as model {name} are those of {model.name}")
        return model

    def weights(self, name: str) -> bytes:
        weights: bytes | None = self._redis("HGET", self._key("weights"), name)
        if weights is None:
            raise ModelError(f"the weights of model {name} are not in the store")
        return weights

    def stored_names(self) -> set[str]:
        return {name.decode() for name in self._redis("HKEYS", self._key("weights"))}

    def records(self) -> list[ModelRecord]:
        """Newest first."""
        stored = self._redis("HVALS", self._key("models"))
        return sorted((msgspec.json.decode(r, type=ModelRecord) for r in stored), key=lambda r: -r.created)

    def publish(
        self, record: ModelRecord, model: "Model", guards: Mapping[str, str], also: Sequence[Command] = ()
    ) -> bool:
        """Record a candidate and, if it was accepted, store it and make it live: all of that or none.

        Nothing happens if a guard fails, or if the live model is no longer `record.previous`.
        """
        commands = list(also)
        if record.accepted:
            commands += [("HSET", "weights", record.name, model.to_bytes()), *_going_live(record.name)]
        # Training the same documents again gives the same model, which must not become its own predecessor.
        fresh = record.accepted and record.name != record.previous
        commands.append(("HSET" if fresh else "HSETNX", "models", record.name, msgspec.json.encode(record)))
        if not self.guarded({**guards, "live": record.previous or ""}, commands):
            return False
        self._store.wake_replicas()
        self._prune()
        return True

    def roll_back(self) -> tuple[str, str]:
        """Make the live model's predecessor live. Returns the names of the two."""
        live = self.live_name()
        previous = next((record.previous for record in self.records() if record.name == live), None)
        if not (live and previous):
            raise BadInput("there is no earlier model to return to")
        self.load(previous)
        if not self.guarded({"live": live}, [*_going_live(previous), ("SET", "rolled-back", time.time())]):
            raise Unavailable("the live model changed during the rollback: see `nearkin models`, then try again")
        self._store.wake_replicas()
        return live, previous

    def rolled_back_at(self) -> float:
        return float(self._redis("GET", self._key("rolled-back")) or 0)

    def guarded(self, guards: Mapping[str, str], commands: Sequence[Command]) -> bool:
        """Run commands as one step, if the guards' keys hold these values."""
        keys = [self._key(name) for name in (*guards, *(command[1] for command in commands))]
        arguments = [part for name, _, *rest in commands for part in (len(rest) + 1, name, *rest)]
        return bool(self._redis("EVAL", _GUARDED, len(keys), *keys, len(guards), *guards.values(), *arguments))

    def _prune(self) -> None:
        """Keep the weights that repeated rollbacks would reach."""
        live, records = self.live_name(), self.records()
        previous = {record.name: record.previous for record in records}
        kept = [live]
        while len(kept) < KEPT_MODELS and (name := previous.get(kept[-1] or "")):
            kept.append(name)
        unwanted = [("HDEL", "weights", name) for name in self.stored_names() if name not in kept]
        unwanted += [("HDEL", "models", record.name) for record in records[KEPT_RECORDS:] if record.name not in kept]
        self.guarded({"live": live or ""}, unwanted)


def _going_live(name: str) -> list[Command]:
    """A model that returns must be backfilled again, even if the one in between never was wholly."""
    return [("SET", "live", name), ("DEL", "backfilled")]
