"""Text to stored codes and a packed bag, as ingest makes them, on one thread and in batches of 500."""

import re
from collections.abc import Callable

import numpy as np
from gensim import corpora, models
from model2vec import StaticModel
from threadpoolctl import threadpool_limits
from tokenizers import Tokenizer

from benchmarks.bench import Bench, compare, rates
from benchmarks.peers import MiniLm
from dbn.text.analyzer import analyze
from indexer.store import codes

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
Encoder = Callable[[list[str]], object]


def run(bench: Bench) -> None:
    training = [doc["text"] for doc in bench.abstracts[:5000]]
    texts = [doc["text"] for doc in bench.corpus("arxiv", "test")]

    def ours(batch: list[str]) -> object:
        bags = analyze(batch)
        return codes.encode(bench.model, bags), bags.digests, bags.blobs()

    with threadpool_limits(1):
        lsi = _gensim(training, lambda **data: models.LsiModel(**data, num_topics=128))
        lda = _gensim(training, lambda **data: models.LdaModel(**data, num_topics=50))
        works = {
            "nearkin": _work(ours, texts),
            "model2vec, 256-D, first 512 tokens": _work(_model2vec(), texts),
            "gensim LSI, 128-D": _work(lsi, texts[:2000]),
            "gensim LDA, 50 topics": _work(lda, texts[:1000]),
            "all-MiniLM-L6-v2, first 256 tokens": _work(MiniLm().encode, texts[:48]),
        }
        compare("documents per CPU-second", rates(works))


def _work(encode: Encoder, texts: list[str]) -> tuple[int, Callable[[], object]]:
    return len(texts), lambda: [encode(texts[start : start + 500]) for start in range(0, len(texts), 500)]


def _model2vec() -> Encoder:
    """The shape of potion-base-8M: BERT's word pieces, with 256 numbers each. Random weights take the same time."""
    tokenizer = Tokenizer.from_pretrained(MINILM)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    vectors = np.random.default_rng(0).standard_normal((tokenizer.get_vocab_size(), 256), np.float32)
    model = StaticModel(vectors, tokenizer, normalize=True)
    return lambda texts: model.encode(texts, use_multiprocessing=False)


def _gensim(training: list[str], fit: Callable[..., models.basemodel.BaseTopicModel]) -> Encoder:
    def words(text: str) -> list[str]:
        return re.findall(r"\w\w+", text.lower())

    dictionary = corpora.Dictionary(map(words, training))
    dictionary.filter_extremes(keep_n=20_000)
    model = fit(corpus=[dictionary.doc2bow(words(text)) for text in training], id2word=dictionary)
    return lambda texts: list(model[[dictionary.doc2bow(words(text)) for text in texts]])
