"""`source`, `accept-loss` and `collections`: what an operator decides."""

from typing import Annotated

import msgspec
import typer

from nearkin.schema.errors import BadInput
from nearkin.settings import Settings
from workers.cli.options import Json
from workers.cli.output import counted, plain, print_json, print_table, say


def source(
    settings: Settings,
    change: Annotated[bool, typer.Option("--change", help="Record the settings given here; others stay.")] = False,
    unset: Annotated[list[str] | None, typer.Option(help="Return this setting to its default.")] = None,
    json: Json = False,
) -> None:
    """Show or change the topic and the mapping that all of a collection's processes share."""
    from indexer.store import source
    from indexer.store.store import Store

    cleared = dict.fromkeys(name.replace("-", "_") for name in unset or ())
    if unknown := cleared.keys() - set(source.NAMES):
        raise BadInput(f"{min(unknown)} is not one of {', '.join(source.NAMES)}")
    given = {name: value for name in source.NAMES if (value := getattr(settings, name)) is not None}
    with Store(msgspec.structs.replace(settings, topic=None)) as store:
        before = source.recorded(store.redis, settings.collection)
        if change or cleared:
            wanted = (before or {}) | (given if change else {}) | cleared
            source.record(
                store.redis, msgspec.structs.replace(Settings(collection=settings.collection), **wanted), True
            )
        now = source.recorded(store.redis, settings.collection)
    if json:
        print_json(now)
    elif not now:
        say("none is recorded yet: the first `nearkin ingest` does that")
    else:
        print_table([(name, value) for name, value in now.items() if value])
    if before != now:
        say("changed: running processes follow within seconds. Stored documents stay as they are until they come again")


def accept_loss(settings: Settings) -> None:
    """Answer from a Redis that lacks events which Kafka cannot replay. Deleted documents may be shown again."""
    from indexer.store import replay
    from indexer.store.store import Store

    with Store(settings) as store:
        for loss in replay.accept_loss(store):
            say(f"accepted: {loss}")
        replay.require_caught_up(store, store.state)
    say("the collection is served as Redis has it")


def collections(
    settings: Settings,
    drop: Annotated[str | None, typer.Option(help="Delete this collection, with its documents and models.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Really drop it.")] = False,
    json: Json = False,
) -> None:
    """List the collections with their sizes, or drop one."""
    from contextlib import closing

    from indexer.store import catalogue
    from indexer.store.connection import Connection

    with closing(Connection(settings)) as redis:
        found = catalogue.collections(redis)
        if drop is None and json:
            return print_json(found)
        if drop is None:
            rows = [(each.name, counted(each.documents, "document"), f"{each.bytes / 1e6:,.1f} MB") for each in found]
            return print_table(rows) if rows else say("there is no collection yet")
        if not (doomed := next((each for each in found if each.name == drop), None)):
            raise BadInput(f"there is no collection {plain(drop)!r}")
        size = counted(doomed.documents, "document")
        if not yes:
            raise BadInput(f"this would drop {drop} and its {size} for good: stop its processes, and add --yes")
        catalogue.drop(redis, drop)
    return say(f"dropped {drop} and its {size}; its topics, if it has any, are still in Kafka")
