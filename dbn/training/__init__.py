"""Training: the only part of nearkin that imports torch."""

from dbn.training.lessons import Embeddings
from dbn.training.pipeline import train

__all__ = ["Embeddings", "train"]
