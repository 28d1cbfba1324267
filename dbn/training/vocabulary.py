"""Which words the network reads, and how much each counts. Statistics decide, so no language needs a stop list."""

import numpy as np

from dbn.errors import TrainingError
from dbn.kernels.compiled import Array
from dbn.model.lexicon import MIN_FREQUENCY, Lexicon, Weighted
from dbn.model.network import Vocabulary
from dbn.model.salience import own_share
from dbn.recipe import MIN_DOCUMENTS, Recipe
from dbn.training import neighbours
from dbn.training.run import Run
from dbn.training.sparse import SparseMatrix

MAX_SHARE = 0.5
MAX_TERMS = 512  # of a training document
CANDIDATES = 20_000

_MIN_WORDS = 10


def choose_vocabulary(run: Run, lexicon: Lexicon, weighted: Weighted, recipe: Recipe) -> Vocabulary:
    """Of the most frequent words, those that say most about the topics of the most documents."""
    candidates = np.flatnonzero(lexicon.frequencies <= MAX_SHARE * lexicon.documents)
    candidates = candidates[: max(CANDIDATES, recipe.vocabulary)]
    rows = np.repeat(np.arange(len(weighted.indptr) - 1), np.diff(weighted.indptr))
    shares = own_share(rows, weighted.positions, len(lexicon))[candidates]  # or a footer would be a topic
    documents = read(run, _vocabulary(lexicon, candidates, shares, raw_counts=False), weighted)
    scores = run.keep("topicality", lambda: neighbours.topicality(run, documents)).cpu().numpy()
    best = np.sort(np.argsort(-scores * lexicon.frequencies[candidates], kind="stable")[: recipe.vocabulary])
    emphasis = shares[best] * scores[best] ** neighbours.TOPICALITY_POWER
    return _vocabulary(lexicon, candidates[best], emphasis, recipe.objective == "reconstruction")


def read(run: Run, vocabulary: Vocabulary, weighted: Weighted) -> SparseMatrix:
    """The network's input, on the run's device, for each document that has any."""
    indptr, columns, values = vocabulary.inputs(weighted)
    indptr = np.unique(indptr)
    documents, words = len(indptr) - 1, int((vocabulary.columns >= 0).sum())
    if documents < MIN_DOCUMENTS or words < _MIN_WORDS:
        raise TrainingError(
            f"too little text to train on: {documents} distinct documents share {words} words; it takes "
            f"{MIN_DOCUMENTS} documents, and {_MIN_WORDS} words that are in {MIN_FREQUENCY} to half of them"
        )
    return SparseMatrix.from_compressed(indptr, columns, values, words, MAX_TERMS).to(run.device)


def _vocabulary(lexicon: Lexicon, positions: Array, emphasis: Array, raw_counts: bool) -> Vocabulary:
    vocabulary = Vocabulary(np.full(len(lexicon), -1, np.int32), np.zeros(len(lexicon), np.float32), raw_counts)
    vocabulary.columns[positions], vocabulary.emphasis[positions] = np.arange(len(positions)), emphasis
    return vocabulary
