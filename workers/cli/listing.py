"""`list` and `delete`, which choose documents by conditions."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from nearkin.schema import conditions
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event
from nearkin.settings import Settings
from workers.cli import documents
from workers.cli.options import Json
from workers.cli.output import counted, plain, print_json, say
from workers.cli.queries import open_searcher

if TYPE_CHECKING:
    from indexer.index.snapshot import Snapshot

Where = Annotated[list[str] | None, Option(help="A condition on meta: lang=en,de or 'year>=2020'.")]


def list_documents(settings: Settings, where: Where = None, json: Json = False) -> None:
    """List documents with their titles, in order of id."""
    from indexer.store.records import decode_info
    from nearkin.schema.messages import Listed

    conditions.parse(where)  # before the wait for the index
    with open_searcher(settings) as searcher:
        snapshot = searcher.within(where).snapshot
    for id, row in _by_id(snapshot):
        info = decode_info(snapshot.infos[row])
        if json:
            print_json(Listed(id, info.title, info.meta, info.label))
        else:
            print(plain(id), plain(info.title), sep="\t")
    if not snapshot:
        say("no document meets the conditions" if where else "the collection is empty")


def delete(
    settings: Settings,
    ids: Annotated[list[str] | None, Argument(help="Documents' ids, or their files.")] = None,
    where: Where = None,
    yes: Annotated[bool, Option("--yes", help="With --where: delete them. Without it they are only counted.")] = False,
) -> None:
    """Delete documents, by id or by conditions."""
    if bool(ids) == bool(conditions.parse(where)):
        raise BadInput("name the documents either by their ids or by --where")
    if ids:
        return documents.delete(settings, ids)
    with open_searcher(settings) as searcher:
        chosen, store = searcher.within(where).snapshot, searcher.store
        say(f"the conditions are met by {len(chosen):,} of {counted(len(searcher.snapshot), 'document')}")
        if not chosen:
            return
        if not yes:
            raise BadInput("nothing was deleted: add --yes to delete them")
        counts = documents.write(settings, store, (Event(id, deleted=True) for id, _ in _by_id(chosen)))
        store.compact()
    say(f"deleted {counted(counts['written'], 'document')}")
    raise Exit(1 if counts["refused"] else 0)


def _by_id(snapshot: "Snapshot") -> list[tuple[str, int]]:
    return sorted((snapshot.ids[row].decode(), row) for row in snapshot.alive.nonzero()[0].tolist())
