"""`classify` and `topics`."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from nearkin.schema.classification import Categories, CategoryQuery, Distribution, Prediction, Subject, TopicList
from nearkin.schema.errors import BadInput
from nearkin.settings import Settings
from workers.cli.options import Json
from workers.cli.output import counted, plain, print_json, print_table, say
from workers.cli.queries import TITLE_WIDTH, open_searcher, stored_ids
from workers.cli.reading import answer_file

if TYPE_CHECKING:
    from dbn.model.model import Model

_SHOWN_WORDS = 10
_LEAST_SHOWN_SHARE = 0.005
_NO_KNOWN_WORD = "the model knows none of its words"

_Id = Annotated[str | None, Argument(help="A document's id or file.")]
_Text = Annotated[str | None, Option(help="Ask by this text.")]


def classify(
    settings: Settings,
    id: _Id = None,
    text: _Text = None,
    queries: Annotated[str | None, Option(help="Ask by the text of each record in this file or folder.")] = None,
    why: Annotated[bool, Option("--why", help="Show the words that drove each prediction.")] = False,
    json: Json = False,
) -> None:
    """Predict the category of a document or a text, or else list the categories."""
    if sum(each is not None for each in (id, text, queries)) > 1:
        raise BadInput("ask by only one of an id, --text and --queries")
    from indexer.search.categories import classifier_of, classify, classify_texts, list_categories

    if queries is not None:
        classifier_of(model := _live_model(settings))  # even if the file is empty
        raise typer.Exit(
            answer_file(settings, queries, lambda texts: classify_texts(model, texts, why), _print_prediction, json)
        )
    if text is not None:
        (prediction,) = classify_texts(_live_model(settings), [text], why)
    else:
        with open_searcher(settings) as searcher:
            if id is None:
                return (print_json if json else _print_categories)(list_categories(searcher))
            (prediction,) = classify(searcher, [CategoryQuery(id=stored_ids(searcher, [id])[0], why=why)])
    return print_json(prediction) if json else _print_prediction(prediction)


def topics(settings: Settings, id: _Id = None, text: _Text = None, json: Json = False) -> None:
    """List the topics, or show the share of each in a document or a text."""
    if id is not None and text is not None:
        raise BadInput("ask by only one of an id and --text")
    from indexer.search.topics import distribution, distribution_of_text, list_topics

    if text is not None:
        found = distribution_of_text(_live_model(settings), text)
    else:
        with open_searcher(settings) as searcher:
            if id is None:
                return (print_json if json else _print_topics)(list_topics(searcher))
            found = distribution(searcher, Subject(id=stored_ids(searcher, [id])[0]))
    return print_json(found) if json else _print_distribution(found)


def _live_model(settings: Settings) -> "Model | None":
    from indexer.store.registry import Registry
    from indexer.store.store import Store

    with Store(settings) as store:
        return Registry(store).live()


def _print_prediction(prediction: Prediction, indent: str = "") -> None:
    if prediction.label is None:
        return say(f"no category: {_NO_KNOWN_WORD}")
    reasons = f"[{' '.join(prediction.why)}]" if prediction.why else ""
    return print_table([(f"{prediction.confidence:.3f}", prediction.label, reasons)], indent)


def _print_categories(found: Categories) -> None:
    rows = [(each.label, f"{each.size:,}", " ".join(each.words[:_SHOWN_WORDS])) for each in found.categories]
    print_table([("category", "documents", "words"), *rows])
    print(f"\nAccuracy on labelled documents that were held out: {found.accuracy:.1%}")


def _print_topics(found: TopicList) -> None:
    for topic in found.topics:
        print(plain(f"{topic.topic:<4}{' '.join(topic.words[:_SHOWN_WORDS])}  ({counted(topic.size, 'document')})"))
        print_table([(each.id, (each.title or "")[:TITLE_WIDTH]) for each in topic.typical], " " * 6)


def _print_distribution(found: Distribution) -> None:
    shown = [each for each in found.topics if each.share >= _LEAST_SHOWN_SHARE]
    print_table([(f"{each.share:.3f}", each.topic, each.name) for each in shown])
    if not found.topics:
        say(f"no topics: {_NO_KNOWN_WORD}")
