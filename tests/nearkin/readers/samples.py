"""Small files of the binary formats."""

import io
import zipfile
from xml.sax.saxutils import escape

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def zipped(members):
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return saved.getvalue()


def pdf(drawing, title=b"Tides", trailer=b"", annotations=(), stream=b""):
    fields = b" ".join(b"%d 0 R" % number for number in range(6, 6 + len(annotations)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[%s]>>>>" % fields,
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 300]/Contents 4 0 R/Annots[%s]/Resources<</Font<</F<</Type/Font"
        b"/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>>>>>>>" % fields,
        b"<</Length %d%s>>stream\n%s\nendstream" % (len(drawing), stream, drawing),
        b"<</Title(%s)>>" % title,
        *(b"<</Type/Annot/Rect[9 9 99 29]%s>>" % annotation for annotation in annotations),
    ]
    body = b"".join(b"%d 0 obj%s endobj\n" % pair for pair in enumerate(objects, 1))
    return b"%%PDF-1.4\n%strailer<</Root 1 0 R/Info 5 0 R%s>>" % (body, trailer)


def lines(*texts):
    return b"BT /F 12 Tf 14 TL 20 200 Td %s ET" % b" T* ".join(b"(%s) Tj" % text for text in texts)


def links(**targets):
    each = (f'<Relationship Id="{id}" Type="{_LINKS}/{kind}" Target="{to}"/>' for id, (kind, to) in targets.items())
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{"".join(each)}</Relationships>'


def word(body, namespace=WORD, title=""):
    style = '<w:style w:styleId="Kop1"><w:name w:val="heading 1"/></w:style>'
    return zipped(
        {
            "_rels/.rels": links(a=("officeDocument", "/word/main.xml"), b=("core-properties", "core.xml")),
            "core.xml": f'<properties xmlns:dc="urn:dc"><dc:title>{title}</dc:title></properties>',
            "word/_rels/main.xml.rels": links(a=("styles", "Styles.xml"), b=("image", "../NULL")),
            "word/styles.xml": f'<w:styles xmlns:w="{namespace}">{style}</w:styles>',
            "word/main.xml": f'<w:document xmlns:w="{namespace}"><w:body>{body}</w:body></w:document>',
        }
    )


def epub(extra=None):
    members = {
        "META-INF/container.xml": '<container><rootfiles><rootfile full-path="b/p.opf"/></rootfiles></container>',
        "b/p.opf": '<package xmlns="urn:p"><metadata><title>Tides</title></metadata><manifest>'
        '<item id="2" href="../two.xhtml" media-type="application/xhtml+xml"/>'
        '<item id="1" href="o%20ne.xhtml" media-type="application/xhtml+xml"/>'
        '</manifest><spine><itemref idref="1"/><itemref idref="2"/></spine></package>',
        "two.xhtml": "<p>sea</p>",
        "b/o ne.xhtml": "<html><head><title/></head><body>moon</body></html>",
    }
    return zipped(members | (extra or {}))


def workbook(hidden=(), merged="", corner=(0, 0), **sheets):
    """Each sheet is a list of rows. A tuple holds the serial number of a date."""

    def cell(place, value):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        if isinstance(value, tuple):
            return f'<c r="{place}" s="1"><v>{value[0]}</v></c>'
        return "" if value is None else f'<c r="{place}" t="{"nb"[type(value) is bool]}"><v>{value + 0}</v></c>'

    def sheet(rows):
        data = "".join(
            f'<row r="{at}">{"".join(cell(f"{chr(65 + n)}{at}", v) for n, v in enumerate(row, corner[1]))}</row>'
            for at, row in enumerate(rows, 1 + corner[0])
        )
        merges = f'<mergeCells><mergeCell ref="{merged}"/></mergeCells>' if merged else ""
        return f"<worksheet><sheetData>{data}</sheetData>{merges}</worksheet>"

    states = {name: "hidden" if name in hidden else "visible" for name in sheets}
    listed = "".join(f'<sheet name="{name}" state="{state}" r:id="{name}"/>' for name, state in states.items())
    return zipped(
        {
            "_rels/.rels": links(a=("officeDocument", "xl/workbook.xml")),
            "xl/workbook.xml": f'<workbook xmlns:r="{_LINKS}"><sheets>{listed}</sheets></workbook>',
            "xl/_rels/workbook.xml.rels": links(**{name: ("worksheet", f"worksheets/{name}.xml") for name in sheets}),
            "xl/styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>',
            **{f"xl/worksheets/{name}.xml": sheet(rows) for name, rows in sheets.items()},
        }
    )
