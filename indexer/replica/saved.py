"""An index that a command saves beside the embedded store, so that the next one need only catch up.

It is a cache, with exactly what the store had at one state. The store discards it at every delete.
"""

import logging
import shutil
import tempfile
from pathlib import Path

import Stemmer

from dbn.kernels.compiled import digest_of_code
from dbn.model.model import Model
from indexer.index import mapped
from indexer.index.writer import IndexWriter
from indexer.store import caches
from indexer.store.store import State, Store

FEWEST_DOCUMENTS = 1000  # below this, loading takes next to no time
_MOST_CHANGED_SHARE = 0.05  # beyond this, it pays to load the index and save it again
_ROOM = 4  # free disk, in times what Redis holds: the store must still be able to rewrite its files
_NAME = "index"

log = logging.getLogger(__name__)


def restore(store: Store, model: Model) -> tuple[IndexWriter, State] | None:
    """With the state that it has. Following the log from there tells whether this store ever had that state."""
    if not (folder := caches.folder(store.settings)):
        return None
    try:
        with (folder / _NAME).open("rb") as file:
            origin, shards, parts = mapped.read(file)
    except (OSError, ValueError):
        return None
    if origin != _origin(model):
        return None
    state = State(shards)
    if store.state().total("changes") - state.total("changes") > _MOST_CHANGED_SHARE * len(parts["ids"]):
        return None
    return IndexWriter.from_parts(model, parts), state


def save(store: Store, model: Model, writer: IndexWriter, state: State) -> None:
    """In place of any earlier one. None is kept if the store has moved since `state`, from before the load."""
    caches.discard(store.settings)
    folder, snapshot, is_kept = caches.folder(store.settings), writer.publish(), False
    if not folder or len(snapshot) < FEWEST_DOCUMENTS or snapshot.dead:
        return
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        has_room = shutil.disk_usage(folder).free > _ROOM * store.redis.server_info()[0]["used_memory"]
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            # A delete from now on removes this file, and one from before shows in the heads.
            if has_room and store.state().heads == state.heads:
                mapped.write(file.file, (_origin(model), state.shards, writer.parts()))
                Path(file.name).replace(folder / _NAME)
                is_kept = store.state().heads == state.heads  # or a delete may have looked for the old name
    except OSError as error:
        log.debug("the index was not saved: %s", error)
    finally:
        if not is_kept:
            caches.discard(store.settings)


def _origin(model: Model) -> str:
    """All that decides what the index makes of the same records."""
    return f"{model.name} {digest_of_code(save)} {Stemmer.version()}"
