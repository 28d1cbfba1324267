"""Errors whose message is meant for the user: one line that names the cause."""


class NearkinError(Exception):
    """The base of every expected failure."""


class BadInput(NearkinError, ValueError):
    """An event, file, query or setting that cannot be used as it is."""


class UnknownDocument(NearkinError, LookupError):
    """No live document has the id that was asked for."""


class Unavailable(NearkinError):
    """A server cannot be reached or is not ready. Trying again later may work."""
