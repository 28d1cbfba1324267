"""The user's own word on what is related: for a document or a text, the ids that should answer it."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from dbn.evaluation.split import MIN_QUERIES, Judged
from dbn.text.analyzer import analyze
from nearkin.readers import streams
from nearkin.readers.delimited import DelimitedRows
from nearkin.readers.source import MAX_RECORD_BYTES
from nearkin.schema.errors import BadInput
from workers.evaluation.corpus import Corpus

MAX_QUERIES = 5000
MAX_IDS = 10_000

_FORM = "each row needs `relevant` (an id or a list of ids), and an `id` or a `text` that asks"


class _Row(msgspec.Struct):
    relevant: str | int | list[str | int]
    id: str | int = ""
    text: str = ""


class Judgments(NamedTuple):
    """By a query's id and text, either of which may be empty. With both, the text asks and the id is left out."""

    relevant: dict[tuple[str, str], set[str]]

    @classmethod
    def read(cls, path: Path, encoding: str | None = None) -> "Judgments":
        """JSON Lines, CSV or TSV. Rows with the same query add up. Raises BadInput."""
        relevant: dict[tuple[str, str], set[str]] = {}
        ids: set[str] = set()
        for line, fields in _rows(path, encoding):
            try:
                row = msgspec.json.decode(fields, type=_Row) if isinstance(fields, bytes) else _Row(**fields)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise BadInput(f"{path}:{line}: {error}; {_FORM}") from None
            asker, text = str(row.id), row.text.strip()
            if not (asker or text):
                raise BadInput(f"{path}:{line}: {_FORM}")
            if chosen := set(map(str, row.relevant if isinstance(row.relevant, list) else [row.relevant])) - {
                "",
                asker,
            }:
                relevant.setdefault((asker, text), set()).update(chosen)
                ids |= chosen | {asker}
            if len(relevant) > MAX_QUERIES or len(ids) > MAX_IDS:
                raise BadInput(f"{path} has over {MAX_QUERIES:,} queries or {MAX_IDS:,} ids: use a sample of them")
        if not relevant:
            raise BadInput(f"{path} has no judgments: {_FORM}")
        return cls(relevant)

    @classmethod
    def from_picks(cls, corpus: Corpus) -> "Judgments | None":
        """None if there are too few to tell anything."""
        ids, relevant = {document.id for document in corpus.documents}, defaultdict[tuple[str, str], set[str]](set)
        for asker, chosen in sorted(corpus.picks):
            if asker != chosen and asker in ids and chosen in ids and len(relevant) < MAX_QUERIES:
                relevant[asker, ""].add(chosen)
        return cls(relevant) if len(relevant) >= MIN_QUERIES else None

    def ids(self) -> set[str]:
        return set().union(*self.relevant.values(), (asker for asker, _ in self.relevant if asker))

    def among(self, ids: Sequence[str]) -> list[Judged]:
        """Those that these documents can answer, by their rows."""
        rows, judged = {id: row for row, id in enumerate(ids)}, []
        for (asker, text), chosen in self.relevant.items():
            if (relevant := [rows[id] for id in chosen if id in rows]) and (text or asker in rows):
                judged.append(Judged(rows.get(asker, -1), analyze([text]).blobs()[0] if text else None, relevant))
        if not judged:
            raise BadInput(f"no judgment is about these documents: there is no id {min(self.ids() - set(rows))!r:.80}")
        return judged


def _rows(path: Path, encoding: str | None) -> Iterator[tuple[int, Any]]:
    if encoding:
        streams.check_encoding(encoding)
    try:
        with path.open("rb") as file:
            streams.check_text(file, encoding)
            stream = streams.as_text(streams.Counted(file, None), encoding)
            streams.refuse_utf16(stream.peek())
            if not {".csv", ".tsv"} & set(map(str.lower, path.suffixes)):
                lines = enumerate(iter(lambda: stream.readline(MAX_RECORD_BYTES), b""), 1)
                yield from (
                    (number, own) for number, line in lines if (own := line.removeprefix(b"\xef\xbb\xbf").strip())
                )
                return
            table = DelimitedRows(stream)
            header = [name.lower() for name in table.find_header(set(_Row.__struct_fields__), "id")]
            if "relevant" not in header:
                raise BadInput(f"{path} has no column named relevant: {_FORM}")
            for number, cells in table:
                if isinstance(cells, BadInput):
                    raise BadInput(f"{path}:{number}: {cells}")
                if any(map(str.strip, cells[len(header) :])):
                    raise BadInput(f"{path}:{number}: more cells than columns; give each relevant id a row")
                named = dict(zip(header, map(str.strip, cells), strict=False))
                yield number, {name: named.get(name, "") for name in _Row.__struct_fields__}
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
