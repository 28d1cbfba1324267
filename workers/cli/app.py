"""Every command, in the order in which `--help` lists them."""

from typing import Annotated

import typer

from workers.cli import (
    check,
    classification,
    demo,
    documents,
    evaluate,
    keys,
    listing,
    models,
    queries,
    roles,
    status,
    sync,
    upkeep,
)
from workers.cli.options import with_settings

FIELDS = ("id_field", "text_field", "title_field", "label_field", "version_field", "meta_fields")
RECIPE = ("device", "recipe", "teacher", "seed", "vocabulary", "layers", "dimensions", "bits")

app = typer.Typer(
    help="Related documents for a collection that never stops changing. Start with `nearkin demo`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.callback(invoke_without_command=True)
def _version(version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False) -> None:
    if version:
        from importlib import metadata

        print(f"nearkin {metadata.version('nearkin')}")
        raise typer.Exit


for command in (
    with_settings(demo.demo, "teacher"),
    with_settings(documents.add, *FIELDS, "encoding", "teacher"),
    with_settings(sync.sync, "encoding", "teacher"),
    with_settings(documents.patch),
    with_settings(listing.delete),
    with_settings(queries.related, *FIELDS[:3], "encoding"),
    with_settings(classification.classify, *FIELDS[:3], "encoding"),
    with_settings(classification.topics),
    with_settings(queries.duplicates),
    with_settings(queries.codes),
    with_settings(keys.key),
    with_settings(status.status),
    with_settings(status.dead_letters, *FIELDS, "envelope"),
    with_settings(upkeep.source, *FIELDS, "envelope", "key_format"),
    with_settings(upkeep.accept_loss),
    with_settings(upkeep.collections),
    with_settings(models.train, *RECIPE, "topics"),
    with_settings(models.rollback),
    with_settings(evaluate.evaluate, *FIELDS[:4], "encoding", *RECIPE),
    with_settings(check.check, *FIELDS[:3], "encoding", *(name for name in RECIPE if name != "layers")),
    with_settings(roles.up, "host", "port", "processes", "metrics_port", "teacher"),
    with_settings(roles.ingest, "host", "metrics_port", *FIELDS, "envelope", "key_format"),
    with_settings(roles.trainer, "host", "metrics_port", *RECIPE, "topics"),
    with_settings(roles.serve, "host", "port", "processes"),
):
    app.command()(command)

app.command("list")(with_settings(listing.list_documents))
models_app = typer.Typer(rich_markup_mode=None)
models_app.callback(invoke_without_command=True)(with_settings(models.models))
models_app.command("export")(with_settings(models.export_model))
models_app.command("import")(with_settings(models.import_model))
app.add_typer(models_app, name="models")
