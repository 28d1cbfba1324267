"""An evaluation as one HTML page that needs no other file."""

from workers.evaluation.report.page import render

__all__ = ["render"]
