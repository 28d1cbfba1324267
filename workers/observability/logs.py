"""Logs go to standard error: plain lines for a person, one JSON object a line for a collector."""

import json
import logging
import sys
from datetime import UTC, datetime

from nearkin.settings import Settings


class _Json(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "role": self._role,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def configure(settings: Settings, role: str | None = None) -> None:
    """A role logs JSON unless it is on a terminal. Other commands log plain lines unless told otherwise."""
    handler = logging.StreamHandler()
    if settings.log_format == "json" or (settings.log_format == "auto" and role and not sys.stderr.isatty()):
        handler.setFormatter(_Json(role or "cli"))
    else:
        handler.setFormatter(logging.Formatter(f"%(asctime)s {role}: %(message)s" if role else "%(message)s", "%X"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("workers", "indexer"):
        logging.getLogger(package).setLevel(logging.INFO)
    # kafka-python logs every failed attempt to connect. What matters reaches our own messages as an error.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
