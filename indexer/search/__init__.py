"""Answering from one snapshot: probe, retrieve candidates, score and merge."""
