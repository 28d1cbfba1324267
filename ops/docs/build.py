"""Write the manual's pages on settings and routes from the code: `make docs`.

A setting is described by its `About` in nearkin/settings.py, and a route by its handler's docstring.
"""

from collections.abc import Iterable, Iterator, Sequence
from inspect import getdoc
from pathlib import Path

from nearkin.settings import Settings, about
from workers.api.app import _ROUTES
from workers.api.guard import Access

FOLDER = Path(__file__).parents[2] / "docs/reference"

_MARK = "<!-- Written by `make docs`. -->"
# A section runs from the setting named here to the next section's.
_SECTIONS = {"home": "Storage", "kafka": "Kafka", "id_field": "Mappings", "host": "Listening", "device": "Training"}
_KEYS = {Access.PUBLIC: "none", Access.SCOPED: "scoped", Access.READ: "read", Access.WRITE: "write"}
_ON_SETTINGS = """# Settings

A setting comes from a flag (`--redis-url`), else a variable (`NEARKIN_REDIS_URL`), else the TOML file that `--config`
or `NEARKIN_CONFIG` names (`redis_url`). Flags go after the command. Give passwords by variable or file, since other
users can see flags.
"""
_ON_ROUTES = """# Routes

`/openapi.json` has every parameter and reply, and [HTTP and Python](http.md) the rules that all share. The second
column names the weakest [key](http.md#keys) that a route takes.
"""


def pages() -> dict[Path, str]:
    routes = _table(("Route", "Key", "Purpose"), _routes())
    parts = {"settings.md": [_ON_SETTINGS, *_settings()], "routes.md": [_ON_ROUTES, routes]}
    return {FOLDER / name: "\n".join([*texts, _MARK, ""]) for name, texts in parts.items()}


def _settings() -> Iterator[str]:
    sections: dict[str, list[tuple[str, str, str]]] = {}
    for name in Settings.__struct_fields__:
        if name in _SECTIONS:
            rows = sections[_SECTIONS[name]] = []
        text, default = about(name)
        rows.append((f"`{name}`", default, text))
    for title, rows in sections.items():
        yield f"## {title}\n\n{_table(('Setting', 'Default', 'Meaning'), rows)}"


def _routes() -> Iterator[tuple[str, str, str]]:
    for handler in _ROUTES:
        (method,) = handler.http_methods
        path = max(handler.paths, key=len).replace("{path:path}", "{id}")
        summary = (getdoc(handler.fn) or "").partition("\n")[0]
        yield f"`{method} {path}`", _KEYS[handler.opt["access"]], summary


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *rest = (f"| {' | '.join(row)} |\n".replace("  ", " ") for row in (header, *rows))
    return "".join([first, "|---" * len(header), "|\n", *rest])


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
