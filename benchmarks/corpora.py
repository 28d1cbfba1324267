"""Documents to measure on: labelled corpora from a folder, or more of them made by recombining real ones."""

import gzip
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Doc = dict[str, Any]


def read(corpus: Path, split: str) -> list[Doc]:
    """A corpus is a folder with train.jsonl.gz and test.jsonl.gz."""
    with gzip.open(corpus / f"{split}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def whole_text(document: Doc) -> str:
    return f"{document.get('title') or ''}\n\n{document['text']}".strip()


def recombined(documents: list[Doc], count: int, seed: int = 0) -> Iterator[Doc]:
    """The real documents, then new ones: each is a third of each of three real ones that share a label."""
    yield from documents[:count]
    chance, by_label = random.Random(seed), {}
    for document in documents:
        by_label.setdefault(document.get("label"), []).append(document["text"])
    for number in range(len(documents), count):
        base = chance.choice(documents)
        texts = [base["text"], *chance.choices(by_label[base.get("label")], k=2)]
        thirds = [text[len(text) * i // 3 : len(text) * (i + 1) // 3] for i, text in enumerate(texts)]
        whole_words = (third.partition(" ")[2].rpartition(" ")[0] for third in thirds)
        title = f"{base.get('title') or ''} {number}"[-len(base.get("title") or " ") :]
        yield {"id": f"r{number:09}", "title": title, "text": " ".join(whole_words), "label": base.get("label")}
