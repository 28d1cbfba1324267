"""A site where people upload text files, and each one's page has a "related" box.

Uploads go to Kafka through `Publisher`, and the box comes from `Client`. With Kafka and Redis running:

    export NEARKIN_KAFKA=127.0.0.1:9092 NEARKIN_REDIS_URL=redis://127.0.0.1:6379
    nearkin up &
    uvicorn --factory examples.upload_app:create_app    # then open http://127.0.0.1:8000

It has no accounts and does not keep the files, as a real site would.
"""

from contextlib import suppress
from html import escape
from pathlib import PurePath
from typing import Annotated
from uuid import UUID, uuid4

from litestar import Litestar, MediaType, get, post
from litestar.datastructures import UploadFile
from litestar.enums import RequestEncodingType
from litestar.exceptions import ClientException, NotFoundException
from litestar.params import Body, FromPath
from litestar.response import Redirect

from nearkin import Client, Publisher, Unavailable, UnknownDocument

FORM = """<!doctype html><title>Uploads</title>
<form action="/uploads" method="post" enctype="multipart/form-data">
  <input type="file" name="file" accept=".txt,.md" required> <button>Upload</button>
</form>"""

Upload = Annotated[UploadFile, Body(media_type=RequestEncodingType.MULTI_PART)]


def create_app() -> Litestar:
    publisher, client = Publisher(), Client(timeout=2)

    @get("/", media_type=MediaType.HTML)
    async def form() -> str:
        return FORM

    @post("/uploads", sync_to_thread=True, status_code=303)
    def upload(data: Upload) -> Redirect:
        try:
            text = data.file.read().decode()
        except UnicodeDecodeError:
            raise ClientException("the file is not UTF-8 text") from None
        upload_id = uuid4()
        publisher.add(upload_id, text, title=PurePath(data.filename).stem, meta={"public": True})
        receipt = publisher.flush()  # from here on, the upload cannot be lost
        with suppress(Unavailable):
            client.wait(receipt, seconds=10)  # so that the uploader's next page already has its box
        return Redirect(f"/uploads/{upload_id}", status_code=303)

    @get("/uploads/{upload_id:uuid}", media_type=MediaType.HTML, sync_to_thread=True)
    def page(upload_id: FromPath[UUID]) -> str:
        try:
            title = client.document(upload_id).title
            hits = client.related(upload_id, k=5, where={"public": True}, min_score=0.1, why=True).related
        except UnknownDocument:
            raise NotFoundException("no such upload, or it is not indexed yet") from None
        except Unavailable:
            return f"{FORM}<p>Related uploads cannot be shown just now."
        links = "".join(
            f'<li><a href="/uploads/{escape(hit.id)}">{escape(hit.title or hit.id)}</a>'
            f" ({escape(', '.join(hit.why or []))})"
            for hit in hits
        )
        return f"{FORM}<h1>{escape(title or '')}</h1><h2>Related</h2><ul>{links}</ul>"

    return Litestar([form, upload, page], on_shutdown=[publisher.close, client.close])
