"""The HTTP service: queries, writes, health, metrics and the page."""

from workers.api.server import join, serve

__all__ = ["join", "serve"]
