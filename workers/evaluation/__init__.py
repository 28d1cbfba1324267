"""Judging a collection, and nearkin on it."""
