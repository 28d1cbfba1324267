"""The live model, and what every process does when its weights are damaged."""

import logging
import time

from dbn.errors import ModelError
from dbn.model.model import Model
from indexer.store.registry import Registry
from indexer.store.store import Store

RETRY_SECONDS = 10.0

log = logging.getLogger(__name__)


class LiveModel:
    """Damage never stops the work. A process goes on with the model that it has, or by terms alone if it has none,
    and reads the weights again every few seconds, until the trainer has replaced them. Not thread-safe.
    """

    def __init__(self, store: Store) -> None:
        self._registry = Registry(store)
        self._model: Model | None = None
        self._damaged: str | None = None
        self._retry_at = 0.0

    def differs_from(self, name: str | None) -> bool:
        """Whether `get` may give another model than this one. It reads no weights."""
        live = self._registry.live_name()
        return name != (self._name if self._is_resting(live) else live)

    def get(self) -> Model | None:
        live = self._registry.live_name()
        if live != self._name and not self._is_resting(live):
            try:
                self._model, self._damaged = self._registry.load(live) if live else None, None
            except ModelError as error:
                if live != self._damaged:
                    instead = f"keeping model {self._name}" if self._name else "going on without a model"
                    log.error("%s, as the live one is damaged: %s", instead, error)
                self._damaged, self._retry_at = live, time.monotonic() + RETRY_SECONDS
        return self._model

    @property
    def _name(self) -> str | None:
        return self._model.name if self._model else None

    def _is_resting(self, live: str | None) -> bool:
        return live is not None and live == self._damaged and time.monotonic() < self._retry_at


def usable_live_model(store: Store) -> Model | None:
    """Read afresh. None if there is none, or it is damaged."""
    return LiveModel(store).get()
