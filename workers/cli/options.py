"""Flags that set settings, shared between commands."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from nearkin.settings import About, Settings, about
from workers.observability import logs

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_EVERYWHERE = ("collection", "home", "kafka", "redis_url", "topic", "config")


def with_settings(command: Callable[..., None], *names: str) -> Callable[..., None]:
    """Give a command flags for these settings and the common ones. It receives them as its first argument."""
    flags = (*names, *_EVERYWHERE)

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        settings = Settings.load(**{name: arguments.pop(name) for name in flags})
        logs.configure(settings)
        command(settings, **arguments)

    own = list(inspect.signature(command).parameters.values())[1:]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[str | None, typer.Option(help=_help(name))],
        )
        for name in flags
    ]
    run.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return run


@functools.cache
def _help(name: str) -> str:
    text, default = About("A TOML file of settings.") if name == "config" else about(name)
    return f"{text}  [default: {default}]" if default else text
