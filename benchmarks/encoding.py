"""Text to codes on one thread, in batches of 500."""

import re
from collections.abc import Callable

import numpy as np
import torch
from gensim import corpora, models
from model2vec import StaticModel
from threadpoolctl import threadpool_limits
from tokenizers import Tokenizer
from transformers import AutoModel, AutoTokenizer

from benchmarks.bench import Bench, best_rate, compare, show
from dbn.text.analyzer import analyze

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
Encoder = Callable[[list[str]], object]


def run(bench: Bench) -> None:
    ours, training = bench.model.encode_texts, [doc["text"] for doc in bench.abstracts[:5000]]
    texts = [doc["text"] for doc in bench.corpus("arxiv", "test")]
    with threadpool_limits(1):
        peers = {
            "model2vec, 256-D, first 512 tokens": _rate(_model2vec(), texts),
            "gensim LSI, 128-D": _rate(
                _gensim(training, lambda **data: models.LsiModel(**data, num_topics=128)), texts
            ),
            "gensim LDA, 50 topics": _rate(
                _gensim(training, lambda **data: models.LdaModel(**data, num_topics=50)), texts[:2000]
            ),
            "all-MiniLM-L6-v2, bf16, first 256 tokens": _rate(_minilm(), texts[:64]),
        }
        compare("documents per CPU-second", _rate(ours, texts), peers)
        stored = _rate(lambda batch: bench.model.encode_bags(analyze(batch)), texts)
        show("nearkin, packing the bag too, as ingest does", f"{stored:,.0f} documents per CPU-second")


def _rate(encode: Encoder, texts: list[str]) -> float:
    return best_rate(len(texts), lambda: [encode(texts[start : start + 500]) for start in range(0, len(texts), 500)])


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


def _minilm() -> Encoder:
    tokenizer, model = AutoTokenizer.from_pretrained(MINILM), AutoModel.from_pretrained(MINILM, dtype=torch.bfloat16)

    @torch.inference_mode()
    def encode(texts: list[str]) -> object:
        batches = (texts[start : start + 16] for start in range(0, len(texts), 16))
        tokens = (
            tokenizer(batch, padding=True, truncation=True, max_length=256, return_tensors="pt") for batch in batches
        )
        return [model(**batch).last_hidden_state.mean(1) for batch in tokens]

    return encode
