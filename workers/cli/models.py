"""`train`, `rollback` and `models`."""

import logging
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from nearkin.schema.errors import BadInput, Unavailable
from nearkin.settings import Settings
from workers.cli.options import Json
from workers.cli.output import print_json, print_table, progress, say

if TYPE_CHECKING:
    from indexer.store.store import Store

_POLL_SECONDS = 0.1


def train(
    settings: Settings,
    force: Annotated[bool, typer.Option("--force", help="Go live even if the gate finds it worse.")] = False,
) -> None:
    """Train now, on a running trainer or else here, and return once the result is live or turned down."""
    from indexer.store.store import Store

    with Store(settings) as store:
        raise typer.Exit(0 if train_now(settings, store, force) else 1)


def train_now(settings: Settings, store: "Store", force: bool = False) -> bool:
    """Returns whether a model was made and judged, whichever way the verdict fell."""
    from indexer.store.coordination import Coordination, Progress
    from workers.trainer.refresh import lacks_teacher
    from workers.trainer.role import Trainer, describe

    logging.getLogger("workers.trainer").setLevel(logging.ERROR)  # the outcome is reported below
    coordination = Coordination(store)
    number = coordination.request(settings, force)
    say("asked the running trainer to train" if coordination.read("trainer", bool) else "training")
    if settings.topics and coordination.read("trainer", bool):
        say("the number of topics is that trainer's own setting")
    with progress() as report:
        here = Trainer(settings, store, on_progress=lambda now: report(now.stage, now.done, now.total))
        while (outcome := coordination.outcome()).request < number:
            if coordination.read("trainer", bool) or not here.tick():
                now = coordination.read("progress", Progress) or Progress("waiting for another trainer", 0, 1)
                report(now.stage, now.done, now.total)
                time.sleep(_POLL_SECONDS)
    if outcome.record and lacks_teacher(outcome.record):
        say(f"teacher: {outcome.record.teacher}")
    say(describe(outcome.record) if outcome.record else f"no model was made: {outcome.error}")
    return outcome.record is not None


def rollback(settings: Settings) -> None:
    """Return to the model before the live one. Automatic training then rests for a day."""
    from indexer.store.registry import Registry
    from indexer.store.store import Store

    with Store(settings) as store:
        say("model {1} is live again, in place of {0}".format(*Registry(store).roll_back()))
        _backfill_if_embedded(settings, store)


def models(settings: Settings, context: typer.Context, json: Json = False) -> None:
    """List the models, newest first; or export or import one."""
    if context.invoked_subcommand:
        return
    from indexer.store.registry import Registry
    from indexer.store.store import Store

    with Store(settings) as store:
        registry = Registry(store)
        records, live, stored = registry.records(), registry.live_name(), registry.stored_names()
    if json:
        hidden = ("entries", "profile")
        shown = [{k: v for k, v in msgspec.structs.asdict(record).items() if k not in hidden} for record in records]
        return print_json([each | {"live": each["name"] == live, "stored": each["name"] in stored} for each in shown])
    rows = [("model", "state", "made", "cause", "documents", "seconds", "verdict", "teacher")]
    for r in records:
        state = "live" if r.name == live else "kept" if r.name in stored else "pruned" if r.accepted else "refused"
        made = time.strftime("%Y-%m-%d %H:%M", time.localtime(r.created))
        rows.append((r.name, state, made, r.cause, f"{r.documents:,}", f"{r.seconds:.0f}", r.reason, r.teacher))
    return print_table(rows) if records else say("there is no model yet")


def export_model(
    settings: Settings,
    file: Path,
    model: Annotated[str | None, typer.Option(help="Its name; else the live one.")] = None,
) -> None:
    """Write a model to a file."""
    from indexer.store.registry import Registry
    from indexer.store.store import Store

    with Store(settings) as store:
        registry = Registry(store)
        if not (name := model or registry.live_name()):
            raise BadInput("there is no model yet: run `nearkin train`")
        file.write_bytes(registry.load(name).to_bytes())
    say(f"wrote model {name} to {file}")


def import_model(settings: Settings, file: Path) -> None:
    """Read a model from a file, and make it live if it passes the gate."""
    from dbn.model.model import Model
    from indexer.store.coordination import setting
    from indexer.store.registry import Registry
    from indexer.store.store import Store
    from workers.trainer.refresh import Refresh
    from workers.trainer.role import describe

    model = Model.from_bytes(file.read_bytes())
    with Store(settings) as store:
        refresh = Refresh(store)
        record = refresh.admit(model)
        if not Registry(store).publish(
            record, model, {}, [setting("attempt", refresh.attempt(record))] * record.accepted
        ):
            raise Unavailable("the live model changed during the import: try again")
        say(describe(record))
        _backfill_if_embedded(settings, store)
    raise typer.Exit(0 if record.accepted else 1)


def _backfill_if_embedded(settings: Settings, store: "Store") -> None:
    """No trainer may ever run there, and every later command would pay for encoding the collection."""
    from workers.trainer.role import Trainer

    if store.redis.embedded:
        Trainer(settings, store).tick(may_train=False)
