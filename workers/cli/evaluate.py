"""`evaluate`."""

import os
from collections.abc import Set
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.schema.errors import BadInput
from nearkin.settings import Settings
from workers.cli.options import Json
from workers.cli.output import print_json, print_table, progress, say
from workers.cli.reading import Reading

if TYPE_CHECKING:
    from workers.evaluation.comparison import Summary
    from workers.evaluation.corpus import Corpus

_JUDGMENTS = "What is related, by your own word: JSON Lines or CSV with `id` or `text`, and `relevant`."
Paths = Annotated[
    list[str] | None, typer.Argument(help="Files or folders, as for `add`; without any, the stored collection.")
]


def evaluate(
    settings: Settings,
    paths: Paths = None,
    report: Annotated[Path, typer.Option(help="Where to write the HTML report.")] = Path("nearkin-report.html"),
    judgments: Annotated[Path | None, typer.Option(help=_JUDGMENTS)] = None,
    json: Json = False,
) -> None:
    """Compare nearkin with BM25, TF-IDF, LSA and LDA on your documents. The live model is not touched."""
    if report.is_dir() or not os.access(report if report.exists() else report.parent, os.W_OK):
        raise BadInput(f"cannot write the report to {report}: choose another file with --report")
    from indexer.store.coordination import recipe_of, teacher_of
    from workers.evaluation.judgments import Judgments

    recipe, judged = recipe_of(settings), Judgments.read(judgments, settings.encoding) if judgments else None
    corpus, refused = load_corpus(settings, paths, judged.ids() if judged else frozenset())

    from workers.evaluation.comparison import Evaluation
    from workers.evaluation.report import render

    say(f"evaluating on {len(corpus.documents):,} documents")
    with progress() as advance:
        evaluation = Evaluation(corpus, recipe, settings.device, advance, teacher_of(settings), judged)
    print_json(evaluation.summary) if json else _print_summary(evaluation.summary)
    source = ", ".join(Path(path).absolute().name for path in paths) if paths else f"collection {settings.collection}"
    report.write_text(render(evaluation, source), encoding="utf-8", errors="replace")
    say(f"wrote the report to {report}")
    raise typer.Exit(1 if refused else 0)


def load_corpus(settings: Settings, paths: list[str] | None, needed: Set[str] = frozenset()) -> tuple["Corpus", int]:
    """A sample of the files, or else of the store, and how many records were refused."""
    from indexer.store import replay
    from indexer.store.store import Store
    from workers.evaluation.corpus import Corpus

    if not paths:
        with Store(settings) as store:
            replay.require_caught_up(store, store.state)
            return Corpus.from_store(store, needed), 0
    reading = Reading(settings, paths)
    with progress() as report:
        return Corpus.from_events(reading.events("reading", report, need_id=False), needed=needed), reading.refused


def _print_summary(summary: "Summary") -> None:
    print(f"Trained on {summary.training:,} documents without their labels, and tested on {summary.test:,} others.\n")
    if summary.chance:
        rows = summary.scores | {"at random": summary.chance}
        figures = [(name, *(f"{score:.3f}" for score in scores.values())) for name, scores in rows.items()]
        print_table([("", *summary.chance), *figures])
        print()
    print(*summary.verdicts, *summary.notes, sep="\n")
