"""`add`, `patch` and `delete`."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from dbn.recipe import MIN_DOCUMENTS
from nearkin.schema import events
from nearkin.schema.errors import BadInput, Unavailable, UnknownDocument
from nearkin.schema.events import Event
from nearkin.settings import Settings
from workers.cli.models import train_now
from workers.cli.output import counted, progress, say
from workers.cli.reading import Reading

if TYPE_CHECKING:
    from indexer.store.store import Store

_BATCH_EVENTS = 2000
_BATCH_CHARACTERS = 16 << 20
_INGEST_PATIENCE_SECONDS = 60


def add(
    settings: Settings,
    paths: Annotated[list[str], typer.Argument(help="Files or folders; - is JSON Lines on standard input.")],
    no_train: Annotated[bool, typer.Option("--no-train", help="Do not train the first model.")] = False,
) -> None:
    """Add or update documents, and return once they are searchable."""
    from indexer.store.store import Store

    with Store(settings) as store:
        refused = add_files(settings, store, paths)
        if store.redis.embedded and not no_train:
            train_first_model(settings, store)
    raise typer.Exit(1 if refused else 0)


def patch(
    settings: Settings,
    id: Annotated[str, typer.Argument(help="A document's id, or its file.")],
    meta: Annotated[str, typer.Argument(help="JSON such as '{\"private\": true}'; null removes a key.")],
) -> None:
    """Change some of a document's meta."""
    from indexer.store.store import Store

    with Store(settings) as store:
        (found,) = _require(resolve_ids(store, [id]), [id])
        event = events.from_record({"id": found, "patch": True, "meta": events.parse_json(meta.encode())})
        raise typer.Exit(1 if write(settings, store, [event])["refused"] else 0)


def delete(
    settings: Settings, ids: Annotated[list[str], typer.Argument(help="Documents' ids, or their files.")]
) -> None:
    """Delete documents."""
    from indexer.store.store import Store

    with Store(settings) as store:
        found = resolve_ids(store, ids)
        # An id that is not stored is deleted all the same: its document may still be on its way through Kafka.
        deletes = [
            events.from_record({"id": known or id, "deleted": True}) for id, known in zip(ids, found, strict=True)
        ]
        if write(settings, store, deletes)["refused"]:
            raise typer.Exit(1)
        store.compact()
    say(f"deleted {counted(len(set(found) - {None}), 'document')}")
    _require(found, ids)


def add_files(settings: Settings, store: "Store", paths: list[str]) -> int:
    """Returns how many records were refused."""
    from workers.ingest.writer import count_refusals

    reading = Reading(settings, paths)
    with progress() as report:
        counts = write(settings, store, map(_as_from_a_file, reading.events("adding", report, need_id=True)))
    count_refusals(store, reading.refused)
    refused = reading.refused + counts["refused"]
    summary = f"wrote {counted(counts['written'], 'record')}{f' and refused {refused:,}' * bool(refused)}"
    say(f"{summary}; the collection has {counted(store.count(), 'document')}")
    if counts["stale"]:
        say(
            f"{counted(counts['stale'], 'record')} changed nothing: the document has a higher version, was deleted or "
            "replaced after this one, or is not there to patch"
        )
    return refused


def _as_from_a_file(event: Event) -> Event:
    """A file knows nothing of patches, so only a higher version drops them."""
    event.keep_patches |= event.text is not None and event.version is None
    return event


def train_first_model(settings: Settings, store: "Store") -> None:
    from indexer.store.registry import Registry

    if Registry(store).live_name():
        return
    if store.count() < MIN_DOCUMENTS:
        say(f"answers come from shared terms alone until there are {MIN_DOCUMENTS} documents to learn from")
    elif not train_now(settings, store):
        say("answers come from shared terms alone for now")


def write(settings: Settings, store: "Store", source: Iterable[Event]) -> Counter[str]:
    """Returns once the store has the events, with how many were written and how many refused or stale."""
    from workers.ingest.writer import open_writer

    counts: Counter[str] = Counter()
    receipt = ""
    with closing(open_writer(settings, store)) as writer:
        for batch in _batches(source):
            written = writer.write(batch)
            receipt = written.receipt
            counts.update(written=len(batch) - len(written.refused), refused=len(written.refused), stale=written.stale)
            for position, reason in written.refused.items():
                say(f"refused {batch[position].id}: {reason}")
    if receipt:
        _await_ingest(store.settings, store, receipt)
    return counts


def resolve_ids(store: "Store", names: list[str]) -> list[str | None]:
    """The stored id that each name stands for, if any: the name itself, or else the id of the file that it names."""
    from nearkin.readers import file_id

    choices = [(name, file_id(name)) for name in names]
    try:
        stored = {id.decode() for id in store.existing({id.encode() for pair in choices for id in pair})}
    except UnicodeEncodeError:
        raise BadInput("an id is not valid UTF-8") from None
    return [next((id for id in pair if id in stored), None) for pair in choices]


def _require(found: list[str | None], names: list[str]) -> list[str]:
    if missing := [name for name, id in zip(names, found, strict=True) if id is None]:
        raise UnknownDocument(f"no document has the id {', '.join(map(repr, missing))}")
    return [id for id in found if id]


def _batches(source: Iterable[Event]) -> Iterator[list[Event]]:
    batch, size = [], 0
    for event in source:
        batch.append(event)
        size += len(event.text or "") + 1000 * len(event.picked or ())  # each pick is a write
        if len(batch) == _BATCH_EVENTS or size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _await_ingest(settings: Settings, store: "Store", receipt: str) -> None:
    from nearkin.publisher import parse_receipt

    wanted, most, left, deadline = parse_receipt(receipt), 0, -1, 0.0
    with progress() as report:
        while left:
            reached = store.state().positions(settings.events_topic)
            before, left = left, sum(max(0, offset - reached.get(number, 0)) for number, offset in wanted.items())
            most = max(most, left)
            if left != before:
                deadline = time.monotonic() + _INGEST_PATIENCE_SECONDS
            elif time.monotonic() > deadline:
                raise Unavailable(
                    f"the events are safe in topic {settings.events_topic}, but nothing has stored any of them for "
                    f"{_INGEST_PATIENCE_SECONDS} s: is `nearkin ingest` running with Redis at {store.redis.address}?"
                )
            report("waiting for ingest", most - left, most)
            time.sleep(0.02 * bool(left))
