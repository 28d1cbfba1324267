"""`related`, `duplicates` and `codes`."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer
from typer import Argument, Option

from nearkin.schema.errors import BadInput
from nearkin.schema.queries import Answer, By, Hit, Query, checked_query
from nearkin.settings import Settings
from workers.cli.documents import resolve_ids
from workers.cli.options import Json
from workers.cli.output import plain, print_json, print_table, say
from workers.cli.reading import answer_file

if TYPE_CHECKING:
    from indexer.search.searcher import Searcher

TITLE_WIDTH = 80


def related(
    settings: Settings,
    ids: Annotated[
        list[str] | None, Argument(help="A document's id or file; several ask for what is like them.")
    ] = None,
    text: Annotated[str | None, Option(help="Ask by this text.")] = None,
    queries: Annotated[str | None, Option(help="Ask by the text of each record in this file or folder.")] = None,
    every: Annotated[bool, Option("--all", help="Answer for every document that meets --where.")] = False,
    k: Annotated[int, Option("-k", help="How many results.")] = 10,
    by: Annotated[By, Option(help="All signals together, or one code alone.")] = "ranked",
    where: Annotated[list[str] | None, Option(help="A condition on meta: lang=en,de or 'year>=2020'.")] = None,
    unlike: Annotated[list[str] | None, Option(help="Steer away from this id.")] = None,
    exclude: Annotated[list[str] | None, Option(help="Leave out this id.")] = None,
    min_score: Annotated[float, Option(help="Leave out results that score less.")] = 0.0,
    diversity: Annotated[float, Option(help="From 0 to 1: favour results that are unlike each other.")] = 0.0,
    typing: Annotated[bool, Option("--typing", help="Take the text's last word as the start of a word.")] = False,
    correct: Annotated[bool, Option(help="Match a word that the collection lacks to its near spellings.")] = True,
    fresh: Annotated[str | None, Option(help="Prefer newer documents, by the date under this key of meta.")] = None,
    half_life: Annotated[str, Option(help="With --fresh: the age at which half of the preference is gone.")] = "30d",
    offset: Annotated[int, Option(help="Skip this many results.")] = 0,
    collapse: Annotated[bool, Option(help="Show copies of a document as one result.")] = True,
    why: Annotated[bool, Option("--why", help="Show the words that each result shares with the query.")] = False,
    json: Json = False,
) -> None:
    """Show the documents related to a document or a text."""
    if bool(ids) + (text is not None) + (queries is not None) + every != 1:
        raise BadInput("ask by exactly one of an id, --text, --queries and --all")
    options: dict[str, Any] = {"k": k, "by": by, "where": where or [], "offset": offset, "why": why}
    options |= {
        "min_score": min_score,
        "diversity": diversity,
        "collapse": collapse,
        "fresh": fresh,
        "half_life": half_life,
    }
    options |= {"typing": typing, "correct": correct}
    checked_query(text="", **options)  # before the wait for the index
    with open_searcher(settings) as searcher:
        options |= {"unlike": stored_ids(searcher, unlike), "exclude": stored_ids(searcher, exclude)}
        if every:
            return _answer_all(searcher, options, json)
        if queries is not None:

            def answer_texts(texts: list[str]) -> list[Answer]:
                return searcher.related([Query(text=each, **options) for each in texts])

            raise typer.Exit(answer_file(settings, queries, answer_texts, print_answer, json))
        (answer,) = searcher.related([checked_query(text=text, like=stored_ids(searcher, ids), **options)])
        print_json(answer) if json else print_answer(answer)


def _answer_all(searcher: "Searcher", options: dict[str, Any], json: bool) -> None:
    """In order of id, so that a site's build is repeatable."""
    among = searcher.within(options["where"]).snapshot
    ids = sorted(among.ids[row].decode() for row in among.alive.nonzero()[0].tolist())
    for id, answer in zip(ids, searcher.answers([Query(id=id, **options) for id in ids]), strict=True):
        if json:
            print_json({"id": id} | msgspec.to_builtins(answer))
        else:
            print(plain(id), flush=True)
            print_answer(answer, "  ")


def duplicates(settings: Settings, json: Json = False) -> None:
    """List the groups of copies and near-copies, a line each, largest first."""
    with open_searcher(settings) as searcher:
        groups = searcher.duplicates()
    for group in groups:
        print_json({"ids": group}) if json else print(len(group), *map(plain, group), sep="\t")
    if not groups:
        say("no document has a copy")


def codes(settings: Settings, ids: Annotated[list[str] | None, Argument(help="Without any, all.")] = None) -> None:
    """Print documents with their vector and bits, as JSON Lines."""
    with open_searcher(settings) as searcher:
        for document in map(searcher.document, stored_ids(searcher, ids)) if ids else searcher.documents():
            print_json(document)


@contextmanager
def open_searcher(settings: Settings) -> Iterator["Searcher"]:
    """The collection as it is now, scanned exactly."""
    from indexer.store.store import Store

    with ThreadPoolExecutor() as pool:  # an embedded server reads its files while numba is imported
        opening = pool.submit(Store, settings)
        from indexer.replica.follower import Follower

    with opening.result() as store:
        yield Follower.current(store).searcher()


def print_answer(answer: Answer, indent: str = "") -> None:
    for wrong, right in answer.corrected.items():
        print(f"{indent}searched for {plain(right)} in place of {plain(wrong)}")
    print_table([_row(hit) for hit in answer.related], indent)
    if not answer.related:
        say("nothing related")
    if answer.copies:
        print(f"{indent}copies of it: {plain(', '.join(hit.id for hit in answer.copies))}")


def _row(hit: Hit) -> tuple[str, ...]:
    notes = [f"(+{hit.copies} {'copy' if hit.copies == 1 else 'copies'})"] * bool(hit.copies)
    notes += [f"({hit.category} {hit.confidence:.2f})"] if hit.category else []
    notes += [f"[{' '.join(hit.why or [])}]"] * bool(hit.why) + ["[by meaning alone]"] * hit.by_meaning
    return f"{hit.score:.3f}", hit.id, " ".join([(hit.title or "")[:TITLE_WIDTH], *notes]).strip()


def stored_ids(searcher: "Searcher", names: list[str] | None) -> list[str]:
    return [id or name for name, id in zip(names or [], resolve_ids(searcher.store, names or []), strict=True)]
