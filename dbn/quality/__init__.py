"""Whether a model or a collection is good enough: the gate, drift and the corpus check."""
