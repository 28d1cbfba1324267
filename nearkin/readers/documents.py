"""Files that are one document each."""

import io
import re
from collections.abc import Callable, Iterator

from nearkin.readers import epub, markup, pdf, streams, webpage, word
from nearkin.readers.source import Content, Item, Note, library_errors
from nearkin.schema import events

VERSION = 1  # raise it when a file would give another document, so that `sync` reads every file again
MAX_TITLE_LENGTH = 500
PLAIN = (".txt", ".text", ".rst", "")

_BINARY: dict[str, Callable[[io.BufferedReader], Content]] = {
    ".pdf": pdf.extract,
    ".docx": word.extract,
    ".epub": epub.extract,
}
# Beside each stands the largest file that it takes.
_TEXTUAL: dict[str, tuple[Callable[[bytes], Content], int]] = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), (markup.html, webpage.MAX_MARKUP_BYTES)),
    **dict.fromkeys((".md", ".markdown"), (markup.markdown, events.MAX_TEXT_BYTES)),
    ".mdx": (markup.mdx, events.MAX_TEXT_BYTES),
    **dict.fromkeys(PLAIN, (markup.plain, events.MAX_TEXT_BYTES)),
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
