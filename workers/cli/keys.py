"""`key`: a key that reads only some documents."""

from typing import Annotated

from typer import Option

from nearkin.settings import Settings


def key(
    settings: Settings,
    where: Annotated[list[str], Option(help="A condition that every document that it reads meets: tenant=a.")],
    expires: Annotated[str | None, Option(help="How long it holds, such as 1h or 30d.  [default: for ever]")] = None,
) -> None:
    """Print a read key with a filter that no request can widen, for a browser or a tenant."""
    from nearkin.schema.keys import scoped_key

    print(scoped_key(settings.read_key or settings.write_key, where, expires))
