"""The right to train, held by one process at a time and lost if it dies or freezes."""

import contextlib
import secrets
import threading
from typing import Self

from indexer.store.registry import Registry
from indexer.store.store import Store
from nearkin.schema.errors import Unavailable


class Lease:
    """Use it in a `with`, and work only if it is `held`. Writes that matter pass `guards`, so a late one fails."""

    def __init__(self, store: Store, seconds: float) -> None:
        self._store, self._registry, self._seconds = store, Registry(store), seconds
        self.guards = {"lease": secrets.token_hex(16)}
        self.held = False
        self._released = threading.Event()

    def __enter__(self) -> Self:
        taking = [("SET", "lease", self.guards["lease"], "PX", int(self._seconds * 1000))]
        self.held = self._registry.guarded({"lease": ""}, taking)
        if self.held:
            threading.Thread(target=self._renew, name="lease", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        if self.held:
            with contextlib.suppress(Unavailable):
                self._registry.guarded(self.guards, [("DEL", "lease"), ("DEL", "progress")])

    def _renew(self) -> None:
        while self.held and not self._released.wait(self._seconds / 4):
            with contextlib.suppress(Unavailable):  # if the outage outlasts the lease, the next try says so
                self.held = self._registry.guarded(self.guards, [("PEXPIRE", "lease", int(self._seconds * 1000))])
