"""The text layer of a PDF, through PDFium."""

from contextlib import closing

from nearkin.schema.errors import BadInput
from nearkin.schema.events import MAX_TEXT_BYTES

_LINE_END_HYPHEN = "\ufffe"  # PDFium's mark for a word that was broken over two lines


def extract(data: bytes) -> tuple[str, str]:
    import pypdfium2 as pdfium  # type: ignore[import-untyped, unused-ignore]

    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise BadInput("an encrypted PDF: save a copy without the password") from None
        raise
    pages: list[str] = []
    length = 0
    with closing(document):
        title = document.get_metadata_value("Title")
        for page in document:
            with closing(page):
                pages.append(page.get_textpage().get_text_range())
            if (length := length + len(pages[-1])) > MAX_TEXT_BYTES:
                raise BadInput(f"its text is over the limit of {MAX_TEXT_BYTES >> 20} MiB")
    text = "\n\n".join(pages).replace(_LINE_END_HYPHEN, "").replace("\r\n", "\n").strip()
    if not text:
        raise BadInput("a PDF with no text, probably scanned: run OCR on it first")
    return title, text
