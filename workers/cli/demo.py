"""`demo`: index real text that is already on this machine, and show some answers."""

import ast
import os
import shlex
import sys
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from nearkin.schema.errors import NearkinError
from nearkin.schema.events import Event
from nearkin.schema.queries import Query
from nearkin.settings import Settings
from workers.cli import documents
from workers.cli.output import plain, say
from workers.cli.queries import open_searcher, print_answer

_PACKAGES = ("numpy", "scipy", "torch.nn", "torch.optim", "torch.distributions")
_SHORTEST_DOCSTRING = 300
_SHOWN = ("numpy.linalg.svd", "scipy.stats.ttest_ind", "torch.nn.modules.dropout.Dropout")
_QUESTION = "remove high-frequency noise from a signal with a low-pass filter"


def demo(
    settings: Settings,
    paths: Annotated[list[str] | None, typer.Argument(help="Your own files or folders, instead of the sample.")] = None,
) -> None:
    """Index the API documentation of numpy, scipy and torch, and show answers."""
    from indexer.store.store import Store

    # A collection of its own in the embedded store, so that a sample never reaches real data.
    name = settings.collection if paths else "demo"
    settings = msgspec.structs.replace(settings, collection=name, kafka=None, redis_url=None)
    with Store(settings) as store:
        if paths:
            documents.add_files(settings, store, paths)
        else:
            documents.write(settings, store, docstrings())
            say(f"indexed {store.count():,} docstrings")
        documents.train_first_model(settings, store)
        with open_searcher(settings) as searcher:
            ids = [id for id in _SHOWN if searcher.snapshot.find(id) is not None]
            if not (ids := ids or [record.id.decode() for record in store.sample(3)]):
                raise NearkinError("there are no documents to show")
            for id in ids:
                print(f"\nRelated to {plain(id)}")
                print_answer(searcher.related([Query(id=id, k=4)])[0], "  ")
            if not paths:
                print(f'\nRelated to "{_QUESTION}"')
                print_answer(searcher.related([Query(text=_QUESTION, k=4)])[0], "  ")
    program, flag = _program(), f" --collection {name}" * (name != "default")
    print(f"\nTry next:\n  {program} related {plain(shlex.quote(ids[0]))} --why{flag}")
    print(f"  {program} related --text 'your own words'{flag}")
    print(f"  {program} up{flag}    # then open http://127.0.0.1:{settings.port}")
    print(f"  {program} add ~/your/documents")


def _program() -> str:
    """Under `make run`, the command is in an environment that the user has not activated."""
    return shlex.quote(os.path.relpath(sys.argv[0])) if "MAKELEVEL" in os.environ else "nearkin"


def docstrings() -> Iterator[Event]:
    """Read from the source files: importing the packages would take longer."""
    for package in _PACKAGES:
        top, *rest = package.split(".")
        if not (spec := find_spec(top)) or not spec.origin:
            continue
        root = Path(spec.origin).parent
        for path in sorted(root.joinpath(*rest).rglob("*.py")):
            parts = path.relative_to(root.parent).with_suffix("").parts
            if not {"tests", "f2py", "distutils", "_lib", "_external", "testing"} & set(parts):
                yield from _documented(path, ".".join(part for part in parts if not part.startswith("_")))


def _documented(path: Path, module: str) -> Iterator[Event]:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(path.read_bytes())
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_"):
            text = ast.get_docstring(node) or ""
            if len(text) >= _SHORTEST_DOCSTRING:
                title = " ".join(text.partition("\n\n")[0].split())[:200]
                yield Event(f"{module}.{node.name}", text, title, meta={"package": module.partition(".")[0]})
