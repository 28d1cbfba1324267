"""`status` and `dead-letters`."""

from contextlib import closing
from typing import Annotated

import msgspec
import typer

from nearkin.settings import Settings
from workers.cli.documents import write
from workers.cli.options import Json
from workers.cli.output import counted, plain, print_json, print_table, say

_SHOWN_BYTES = 200


def status(
    settings: Settings,
    verify: Annotated[bool, typer.Option("--verify", help="Read every record, to find damaged ones.")] = False,
    json: Json = False,
) -> None:
    """Show the document count, the live model, lag, refusals, drift and any problem."""
    from indexer.store import damage
    from indexer.store.store import Store
    from workers.observability.status import status_of

    with Store(settings) as store:
        if verify:
            damage.search(store)
        now = status_of(settings, store)
    if json:
        return print_json(now)
    rows = [
        ("collection", now.collection),
        ("documents", f"{now.documents:,}"),
        ("model", now.model or "none yet: answers come from shared terms alone"),
        ("store", now.store),
        ("refusals", f"{now.refusals:,}"),
        ("stale", f"{counted(now.stale, 'event')} came too late to change anything"),
        ("trainer", "running" if now.trainer_running else "not running"),
    ]
    if now.teacher:
        rows.insert(3, ("teacher", now.teacher))
    if now.kafka:
        rows += [("kafka", f"{now.kafka}, topic {store.settings.events_topic}"), ("lag", counted(now.lag, "event"))]
    if now.training:
        rows.append(("training", f"{now.training.stage}, {now.training.done:,} of {now.training.total:,}"))
    if now.drift:
        text = "unknown words {unknown_words:.2f}, code shift {code_shift:.2f} over {documents:,} new documents"
        rows.append(("drift", text.format(**now.drift) + " (1 starts a retrain)"))
    return print_table(rows + [("gap", gap) for gap in now.gaps] + ([("problem", now.problem)] if now.problem else []))


def dead_letters(
    settings: Settings,
    replay: Annotated[bool, typer.Option("--replay", help="Read them again with today's mapping.")] = False,
    dismiss: Annotated[bool, typer.Option("--dismiss", help="Stop listing the ones that are there now.")] = False,
    json: Json = False,
) -> None:
    """Show, replay or dismiss the events that ingest refused."""
    from indexer.store import source
    from indexer.store.store import Store
    from workers.ingest.dead_letters import DeadLetterReader

    with Store(settings) as store:  # a field that is named here reads these letters alone
        given = {name: value for name in source.MAPPING if (value := getattr(settings, name))}
        settings = msgspec.structs.replace(store.settings, **given)
    if replay:
        return _replay(settings)
    with closing(DeadLetterReader(settings)) as reader:
        count = 0
        for letter in reader.letters():
            count += 1
            key, value = (part and part.decode(errors="backslashreplace") for part in (letter.key, letter.value))
            topic, _, partition, offset = letter.origin.split(":")
            if json:
                place = {"topic": topic, "partition": int(partition), "offset": int(offset)}
                print_json(place | {"reason": letter.reason, "key": key, "value": value})
            else:
                print(plain(f"partition {partition} offset {offset}: {letter.reason}: {(value or '')[:_SHOWN_BYTES]}"))
        if dismiss:
            reader.dismiss()
    return say(f"{'dismissed ' * dismiss}{counted(count, 'dead letter')}")


def _replay(settings: Settings) -> None:
    from indexer.store.store import Store
    from workers.ingest.dead_letters import DeadLetterReader
    from workers.ingest.replay import Replay

    with Store(settings) as store, closing(DeadLetterReader(settings)) as reader:
        replay = Replay(settings)
        counts = write(settings, store, replay.events(reader.letters()))
        if counts["refused"]:
            raise typer.Exit(1)
        replay.keep_unreadable()
        reader.dismiss()
    left = f"{replay.superseded:,} had a later event; {len(replay.unreadable):,} are still refused"
    say(f"replayed {counts['written']:,}; {left}")
    raise typer.Exit(1 if replay.unreadable else 0)
