"""Files that are one document each."""

import io
from collections.abc import Callable

from nearkin.readers import archives, markup, pdf
from nearkin.schema import events
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event

MAX_FILE_BYTES = 512 << 20
MAX_TITLE_LENGTH = 500

# Each gives a file's title, which may be empty, and its text; beside it stands the largest file that it takes.
EXTRACTORS: dict[str, tuple[Callable[[bytes], tuple[str, str]], int]] = {
    ".pdf": (pdf.extract, MAX_FILE_BYTES),
    ".docx": (archives.docx, MAX_FILE_BYTES),
    ".epub": (archives.epub, MAX_FILE_BYTES),
    **dict.fromkeys((".html", ".htm", ".xhtml"), (markup.html, markup.MAX_MARKUP_BYTES)),
    **dict.fromkeys((".md", ".markdown"), (markup.markdown, events.MAX_TEXT_BYTES)),
    **dict.fromkeys((".txt", ".text", ".rst", ""), (markup.plain, events.MAX_TEXT_BYTES)),
}


def read(stream: io.BufferedReader, suffix: str, identifier: str, default_title: str) -> Event:
    extract, limit = EXTRACTORS[suffix]
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise BadInput(f"over the limit of {limit >> 20} MiB for this type of file")
    try:
        title, text = extract(data)
    except BadInput:
        raise
    except ImportError:
        raise BadInput(f"reading {suffix} files needs the `files` extra: pip install 'nearkin[files]'") from None
    except Exception as error:  # what a damaged file makes these libraries raise is an open list
        raise BadInput(f"damaged, or not a {suffix} file: {' '.join(str(error).split()):.200}") from None
    title = " ".join(title.split())[:MAX_TITLE_LENGTH] or default_title
    return events.from_record({"id": identifier, "title": title, "text": text})
