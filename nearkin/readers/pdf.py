"""The text layer and the filled fields of a PDF, through PDFium."""

import io
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from typing import Any

from nearkin.readers import titles
from nearkin.readers.source import Content, joined
from nearkin.schema.errors import BadInput

_LINE_END_HYPHEN = "\ufffe"  # PDFium's mark for a word that was broken over two lines
_LETTERS = re.compile(r"[^\W\d_]{1,40}")
_SHORTEST_PART = 4  # a shorter part is taken for a syllable, unless the text has it as a word
_SHORT_WORDS = {"all", "low", "mid", "new", "non", "off", "old", "one", "top", "two", "web"}
_PUNCTUATION = ".,;:!?()[]\"'“”‘’"


def extract(file: io.BufferedReader) -> Content:
    import pypdfium2 as pdfium  # type: ignore[import-untyped, unused-ignore]

    try:
        document = pdfium.PdfDocument(file)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise BadInput("an encrypted PDF: save a copy without the password") from None
        raise
    with closing(document):
        title = document.get_metadata_value("Title")
        text = joined(_texts(document), "\n\n").replace("\r\n", "\n").strip()
    if not text:
        raise BadInput("a PDF with no text, probably scanned: run OCR on it first")
    return Content(titles.meant(title), _unbroken(text))


def _texts(document: Any) -> Iterator[str]:
    from nearkin.readers import glyphs

    document.init_forms()
    for page in document:
        with closing(page):
            yield glyphs.text_of(page.get_textpage())
            yield "\n".join(filter(None, _answers(page)))


def _answers(page: Any) -> Iterator[str]:
    """What was typed into fields and text boxes or chosen from lists, apart from passwords and what is hidden."""
    import ctypes

    from pypdfium2 import raw

    def string(get: Any, *arguments: Any) -> str:
        size = get(*arguments, None, 0)
        get(*arguments, buffer := (ctypes.c_ushort * (size // 2))(), size)
        return bytes(buffer)[:-2].decode("utf-16-le", "ignore").replace("\r", "\n")

    form = page.formenv
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, number)
        kind = (
            None
            if raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN
            else raw.FPDFAnnot_GetSubtype(annotation)
        )
        if kind == raw.FPDF_ANNOT_FREETEXT:
            yield string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        elif kind == raw.FPDF_ANNOT_WIDGET and form:
            field = raw.FPDFAnnot_GetFormFieldType(form, annotation)
            secret = raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & raw.FPDF_FORMFLAG_TEXT_PASSWORD
            if (
                field in (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
                and not secret
            ):
                yield string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)
        raw.FPDFPage_CloseAnnot(annotation)


def _unbroken(text: str) -> str:
    """Nothing tells `cli-mate` from `carbon-neutral` but how the rest of the text spells them. In doubt, give both."""
    if _LINE_END_HYPHEN not in text:
        return text
    lines = text.split(_LINE_END_HYPHEN)
    rows = text.lower().splitlines()
    known = _SHORT_WORDS | {word.strip(_PUNCTUATION) for word in {word for row in rows for word in row.split()}}
    mended = [lines[0]]
    for before, after in pairwise(lines):
        left, right = _LETTERS.match(before[:-41:-1]), _LETTERS.match(after)
        if not (left and right):
            mended += "-", after
            continue
        head, tail = left[0][::-1], right[0]
        if (head + tail).lower() in known:
            mended.append(after)
        elif f"{head}-{tail}".lower() in known or (head[-1].islower() and tail[0].isupper()):
            mended += "-", after
        elif all(len(part) >= _SHORTEST_PART or (len(part) > 2 and part.lower() in known) for part in (head, tail)):
            mended += f"-{tail} {head}", after
        else:
            mended.append(after)
    return "".join(mended)
