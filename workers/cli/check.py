"""`check`."""

import textwrap
from typing import Annotated

import typer

from nearkin.checkups import Checkup
from nearkin.settings import Settings
from workers.cli.evaluate import Paths, load_corpus
from workers.cli.options import Json
from workers.cli.output import counted, plain, print_json, print_table, progress

_WIDTH = 100
_INDENT = " " * 22


def check(
    settings: Settings,
    paths: Paths = None,
    sweep: Annotated[bool, typer.Option(help="Train small models to see which code sizes are enough.")] = True,
    json: Json = False,
) -> None:
    """Tell whether your documents are enough to learn from, and what to change."""
    from indexer.store.coordination import recipe_of
    from workers.evaluation.checkup import check_corpus

    recipe = recipe_of(settings)
    corpus, refused = load_corpus(settings, paths)
    with progress() as advance:
        checkup = check_corpus(corpus, sweep, recipe, settings.device, advance)
    print_json(checkup) if json else _print_checkup(checkup)
    raise typer.Exit(1 if refused else 0)


def _print_checkup(checkup: Checkup) -> None:
    sample = f", by a sample of {checkup.sampled:,}" * (checkup.sampled < checkup.documents)
    print(f"Checked {counted(checkup.documents, 'document')}{sample}.\n")
    for finding in checkup.findings:
        _print_wrapped(f"{finding.level:9}{finding.check}", finding.summary)
        for example in finding.examples:
            _print_wrapped("", f"- {example}")
        if finding.advice:
            _print_wrapped("", finding.advice)
    if checkup.sweep:
        rows = []
        for code, unit in (("vector", "dimensions"), ("bits", "bits")):
            points = [point for point in checkup.sweep if point.code == code]
            rows.append([unit, *(f"{point.size}: {point.score:.2f}" for point in points)])
        print_table(rows, _INDENT)


def _print_wrapped(head: str, text: str) -> None:
    head = head.ljust(len(_INDENT))
    print(textwrap.fill(plain(text), _WIDTH, initial_indent=head, subsequent_indent=_INDENT, break_on_hyphens=False))
