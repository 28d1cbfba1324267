"""`sync`: the documents under a prefix, kept in step with a folder."""

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event
from nearkin.settings import Settings
from workers.cli.documents import train_first_model, write
from workers.cli.output import counted, plain, progress, say
from workers.cli.reading import Reading

if TYPE_CHECKING:
    from indexer.store.store import Store
    from workers.cli.sync_plan import Plan


def sync(
    settings: Settings,
    folder: Annotated[str, typer.Argument(help="A folder of files that are one document each.")],
    prefix: Annotated[str, typer.Option(help="An id is this and the path within the folder, as in /blog/.")],
    exclude: Annotated[list[str] | None, typer.Option(help="Leave out a name or path: drafts, '*.txt'.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, and change nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Allow deleting most of what is under the prefix.")] = False,
    no_train: Annotated[bool, typer.Option("--no-train", help="Do not train the first model.")] = False,
) -> None:
    """Add, update and delete the documents under a prefix, so that they match a folder."""
    from indexer.store.store import Store
    from workers.cli.sync_plan import Plan

    with Store(settings) as store:
        plan = Plan(store, folder, prefix, exclude or [], settings.encoding)
        if dry_run:
            _show(plan)
        if 2 * len(plan.gone) > len(plan.stored) and not yes:
            share = f"{len(plan.gone):,} of the {counted(len(plan.stored), 'document')} under {prefix!r}"
            warning = f"this would delete {share}: if {folder} is the right folder, and whole, give --yes"
            if not dry_run:
                raise BadInput(f"nothing was changed, as {warning}")
            say(warning)
        refused = plan.refused if dry_run else _apply(settings, store, plan)
        if store.redis.embedded and not (no_train or dry_run) and plan.changed:
            train_first_model(settings, store)
    raise typer.Exit(1 if refused else 0)


def _show(plan: "Plan") -> None:
    for id in plan.changed:
        print("update" if id in plan.stored else "add", plain(id))
    for id in plan.gone:
        print("delete", plain(id))
    say(f"would read {counted(len(plan.changed), 'file')} and delete {len(plan.gone):,}; {plan.unchanged:,} unchanged")


def _apply(settings: Settings, store: "Store", plan: "Plan") -> int:
    """Returns how many files were refused."""
    from nearkin.readers import file_id
    from workers.ingest.writer import count_refusals

    id_of = {file_id(path): id for id, path in plan.changed.items()}
    reading, sent = Reading(settings, list(plan.changed.values())), list[str]()

    def upserts(events: Iterator[Event]) -> Iterator[Event]:
        for event in events:
            event.id, event.keep_patches = id_of[event.id], True
            sent.append(event.id)
            yield event

    plan.forget()
    unwritten = 0
    if plan.changed or plan.gone:
        with progress() as report:
            deletes = (Event(id, deleted=True) for id in plan.gone)
            counts = write(settings, store, chain(deletes, upserts(reading.events("syncing", report, need_id=True))))
        unwritten = counts["refused"]
    plan.remember(sent, all_written=not unwritten)
    count_refusals(store, plan.refused + reading.refused)
    if plan.gone:
        store.compact()
    added, refused = sum(id not in plan.stored for id in sent), plan.refused + reading.refused + unwritten
    summary = f"added {added:,}, updated {len(sent) - added:,} and deleted {len(plan.gone):,}"
    say(f"{summary}; {plan.unchanged:,} unchanged{f', {refused:,} refused' * bool(refused)}")
    return refused
