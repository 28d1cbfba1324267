"""Files that are one document each."""

import io
import re
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

from nearkin.readers import streams
from nearkin.readers.source import MAX_MARKUP_BYTES, Content, Item, Note, library_errors
from nearkin.schema import events

VERSION = 1  # raise it when a file would give another document, so that `sync` reads every file again
MAX_TITLE_LENGTH = 500
PLAIN = (".txt", ".text", ".rst", "")


def _lazy(module: str, function: str = "extract") -> Callable[[Any], Content]:
    """Every command imports this module, and few need any one format."""
    return lambda content: getattr(import_module(f"nearkin.readers.{module}"), function)(content)


# These take a file that can seek.
_BINARY = {".pdf": _lazy("pdf"), ".docx": _lazy("word"), ".epub": _lazy("epub")}
# These take bytes. Beside each stands the most that it takes.
_TEXTUAL = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), (_lazy("markup", "html"), MAX_MARKUP_BYTES)),
    **dict.fromkeys((".md", ".markdown"), (_lazy("markup", "markdown"), events.MAX_TEXT_BYTES)),
    ".mdx": (_lazy("markup", "mdx"), events.MAX_TEXT_BYTES),
    **dict.fromkeys(PLAIN, (_lazy("markup", "plain"), events.MAX_TEXT_BYTES)),
}
SUFFIXES = [*_BINARY, *_TEXTUAL]
_WORD = re.compile(r"[^\W_]")
_CONTROL = re.compile(r"[\0-\x1f\x7f\ufeff]")


def read(
    file: io.BufferedReader, suffix: str, encoding: str | None, name: str, identifier: str, default_title: str
) -> Iterator[Item]:
    with library_errors(suffix):
        if suffix in _BINARY:
            title, text, meta = _BINARY[suffix](streams.seekable(file))
        else:
            extract, limit = _TEXTUAL[suffix]
            title, text, meta = extract(
                streams.whole(streams.as_text(streams.Counted(file), encoding), limit).getvalue()
            )
    title = " ".join(_CONTROL.sub(" ", title[: 20 * MAX_TITLE_LENGTH]).split())[:MAX_TITLE_LENGTH] or default_title
    # Added all the same, so that it replaces what the file said before.
    yield events.from_record({"id": identifier, "title": title, "text": text, "meta": meta or None})
    if not _WORD.search(text):
        yield Note(name, "it has no words, so only its title can be found")
