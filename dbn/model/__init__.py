"""The lexicon, the network, their optional parts, and the model file."""
