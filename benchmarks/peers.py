"""The peers that run in this process. Each indexes a list of texts, and answers with positions in it."""

import re

import bm25s
import numpy as np
import Stemmer
import tantivy
import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from transformers import AutoModel, AutoTokenizer

TUNED = {"min_term_frequency": 1, "min_doc_frequency": 2, "max_query_terms": 50}


class Tantivy:
    """One segment in memory, with stems and stop words but no positions, and the row in a fast field."""

    def __init__(self, texts: list[str], language: str = "english") -> None:
        schema = tantivy.SchemaBuilder()
        schema.add_unsigned_field("row", fast=True)
        schema.add_text_field("text", stored=True, tokenizer_name="stems", index_option="freq")
        self._index = tantivy.Index(schema.build())
        analyzer = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
        for step in (tantivy.Filter.lowercase(), tantivy.Filter.stopword(language), tantivy.Filter.stemmer(language)):
            analyzer = analyzer.filter(step)
        self._index.register_tokenizer("stems", analyzer.build())
        writer = self._index.writer(heap_size=1 << 30, num_threads=1)
        for row, text in enumerate(texts):
            document = tantivy.Document(text=text)
            document.add_unsigned("row", row)
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()
        self._index.reload()
        self._searcher = self._index.searcher()
        assert self._searcher.num_segments == 1, "or a row would not be its document's address"

    def related(self, row: int, k: int, tuned: bool = False) -> list[int]:
        return self._best(tantivy.Query.more_like_this_query(tantivy.DocAddress(0, row), **TUNED if tuned else {}), k)

    def search(self, text: str, k: int) -> list[int]:
        """By BM25. The text is plain words, so that none is read as an operator."""
        return self._best(self._index.parse_query(" ".join(re.findall(r"[^\W_]+", text.lower())), ["text"]), k)

    def _best(self, query: tantivy.Query, k: int) -> list[int]:
        hits = self._searcher.search(query, k, count=False).hits
        return self._searcher.fast_field_values("row", [address for _, address in hits])


def bm25_scores(texts: list[str], asked: list[str], language: str) -> np.ndarray:
    """A row for each query. It asks with every word of a document, which no engine does by default."""

    def stems(text: str) -> list[str]:
        words = [word for word in re.findall(r"\w\w+", text.lower()) if word not in ENGLISH_STOP_WORDS]
        return stemmer.stemWords(words) or ["?"]

    stemmer, index = Stemmer.Stemmer(language), bm25s.BM25()
    index.index(list(map(stems, texts)), show_progress=False)
    return np.array([index.get_scores(stems(text)) for text in asked])


class MiniLm:
    """Each model reads as many tokens as it does by default, in bfloat16 only where the CPU makes that quicker."""

    def __init__(self, language: str = "english") -> None:
        english = language == "english"
        name = "sentence-transformers/" + ("all-MiniLM-L6-v2" if english else "paraphrase-multilingual-MiniLM-L12-v2")
        dtype = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
        self._tokenizer, self._model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name, dtype=dtype)
        self._most = 256 if english else 128

    @torch.inference_mode()
    def encode(self, texts: list[str]) -> np.ndarray:
        distinct, vectors = sorted(set(texts), key=len), {}
        for start in range(0, len(distinct), 16):
            batch = distinct[start : start + 16]
            heads = [text[: 12 * self._most] for text in batch]
            tokens = self._tokenizer(heads, padding=True, truncation=True, max_length=self._most, return_tensors="pt")
            sums = (self._model(**tokens).last_hidden_state.float() * tokens["attention_mask"][..., None]).sum(1)
            vectors |= zip(batch, torch.nn.functional.normalize(sums).numpy(), strict=True)
        return np.array([vectors[text] for text in texts])
