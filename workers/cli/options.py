"""Flags that set settings, shared between commands."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from nearkin.settings import Settings
from workers.observability import logs

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_EVERYWHERE = ("collection", "home", "kafka", "redis_url", "topic", "config")
_HELP = {
    "collection": "The collection's name.  [default: default]",
    "home": "Where the embedded store and checkpoints are kept.  [default: ~/.nearkin]",
    "kafka": "Kafka's bootstrap servers. With them, every write goes through Kafka.",
    "redis_url": "A Redis to use instead of the embedded one.",
    "topic": "The Kafka topic.  [default: documents]",
    "config": "A TOML file of settings.",
    "id_field": "The field or column with the id; a.b reaches into objects.",
    "text_field": "The field or column with the text, or several joined by commas.",
    "title_field": "The field or column with the title.",
    "label_field": "The field or column with the category.",
    "version_field": "The field or column with the version.",
    "meta_fields": "The fields or columns to keep as meta, joined by commas; - keeps none.",
    "encoding": "The encoding of text files, such as cp1252 or utf-16.  [default: utf-8]",
    "envelope": "debezium, if records come in its envelope.",
    "key_format": "How the Kafka key holds the id: auto, text or long.",
    "host": "The address to listen on.  [default: 127.0.0.1]",
    "port": "The HTTP port.  [default: 8400]",
    "metrics_port": "The port for /metrics, /healthz and /readyz.",
    "device": "auto, cpu or cuda.",
    "recipe": "default or classic.",
    "teacher": "The language model that training learns from: auto, a hub name, a folder, or none.",
    "seed": "The seed of training.",
    "vocabulary": "How many words the network reads.",
    "layers": "Hidden layer sizes, such as 500-250-125.",
    "dimensions": "The size of the real-valued code.",
    "bits": "The size of the binary code.",
    "topics": "How many topics to find.  [default: 20, or fewer for under 800 documents]",
}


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
            annotation=Annotated[str | None, typer.Option(help=_HELP[name])],
        )
        for name in flags
    ]
    run.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return run
