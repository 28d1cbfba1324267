"""Ask a running `nearkin serve` from an application."""

from nearkin.client.blocking import Client
from nearkin.client.calls import AsyncClient

__all__ = ["AsyncClient", "Client"]
