"""The chapters of an EPUB, in reading order."""

import io

from nearkin.readers import webpage
from nearkin.readers.archive import Archive, resolved
from nearkin.readers.source import Content, joined
from nearkin.schema.errors import BadInput


def extract(file: io.BufferedReader) -> Content:
    archive = Archive(file)
    package_path = archive.xml("META-INF/container.xml").findall(".//{*}rootfile")[0].attrib["full-path"]
    package = archive.xml(package_path)
    paths = {
        item.get("id"): resolved(item.attrib["href"], package_path)
        for item in package.iterfind("{*}manifest/{*}item")
        if "html" in item.get("media-type", "")
    }
    spine = (paths.get(item.get("idref")) for item in package.iterfind("{*}spine/{*}itemref"))
    chapters = dict.fromkeys(filter(None, spine))
    if "META-INF/encryption.xml" in archive:
        # The list also names obfuscated fonts, which do no harm.
        locked = archive.xml("META-INF/encryption.xml").iterfind(".//{*}CipherReference")
        if any(resolved(item.get("URI", ""), "") in chapters for item in locked):
            raise BadInput("an EPUB encrypted with DRM")
    texts = (webpage.everything(webpage.in_utf8(b"".join(archive.chunks(name)))).text for name in chapters)
    return Content(package.findtext(".//{*}title", ""), joined(texts, "\n\n"))
