"""A model: a lexicon, a network and optional parts, named by their content and stored as one safetensors blob."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from dbn.errors import ModelError
from dbn.kernels.compiled import Array
from dbn.model.classifier import Classifier
from dbn.model.lexicon import Lexicon, Weighted
from dbn.model.network import Codes, Layer, Network, Vocabulary
from dbn.model.ranking import Ranking
from dbn.model.tensors import read
from dbn.model.topics import Topics
from dbn.recipe import MAX_DEPTH, MAX_WIDTH
from dbn.text import analyzer
from dbn.text.bags import Bags

__all__ = ["FORMAT", "Codes", "Model"]

FORMAT = 2

_METADATA_KEY = "nearkin"
_LARGEST_WEIGHT = 1e9  # sums of larger ones could be infinite
_TOWERS = ("vector", "bits")


class Model:
    """Immutable, and safe to share between threads. `info` describes the training and is no part of the name."""

    def __init__(
        self,
        lexicon: Lexicon,
        network: Network,
        info: Mapping[str, Any],
        classifier: Classifier | None = None,
        topics: Topics | None = None,
        ranking: Ranking | None = None,
    ) -> None:
        _check(lexicon, network)
        if topics and topics.centres.shape[1] != network.dimensions + network.bits:
            raise ModelError("the model's topics are for codes of another size")
        self._ranking = ranking
        self.lexicon, self.network, self.info = lexicon, network, dict(info)
        self.classifier, self.topics = classifier, topics
        self.dimensions, self.bits = network.dimensions, network.bits
        self.name = _name(self._tensors())

    @cached_property
    def ranking(self) -> Ranking:
        """A model of format 1 has none of its own, and gets what its lexicon and codes allow."""
        return self._ranking or Ranking.plain(self.lexicon, has_codes=True)

    def with_parts(self, classifier: Classifier | None, topics: Topics | None) -> Self:
        return type(self)(self.lexicon, self.network, self.info, classifier, topics, self._ranking)

    def encode(self, weighted: Weighted) -> Codes:
        """`weighted` must come from this model's lexicon."""
        return self.network.encode(weighted)

    def encode_bags(self, bags: Bags) -> Codes:
        return self.encode(self.lexicon.weigh(bags.terms))

    def encode_texts(self, texts: Sequence[str]) -> Codes:
        return self.encode(self.lexicon.weigh(analyzer.terms_of(texts)))

    def to_bytes(self) -> bytes:
        metadata = {"format": FORMAT, "analyzer": analyzer.VERSION, "name": self.name, "info": self.info}
        return save(self._tensors(), {_METADATA_KEY: json.dumps(metadata)})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Raises ModelError unless `data` is a whole, unchanged model that this release can use."""
        try:
            tensors = load(data)
            header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
            metadata = json.loads(header["__metadata__"][_METADATA_KEY])
            for part, ours in (("format", FORMAT), ("analyzer", analyzer.VERSION)):
                if metadata[part] not in range(1, ours + 1):
                    found = str(metadata[part])[:20]
                    raise ModelError(f"the model's {part} version is {found}, and this release reads {ours}")
            lexicon = Lexicon.from_tensors(_under(tensors, "lexicon."))
            model = cls(lexicon, _network(tensors), _info(metadata["info"]), *_parts(tensors, lexicon))
            if model.name != metadata["name"]:
                raise ModelError(f"model {metadata['name']} is corrupt: its content hashes to {model.name}")
        except ModelError:
            raise
        except (SafetensorError, KeyError, IndexError, TypeError, ValueError, RecursionError) as error:
            raise ModelError(f"not a nearkin model, or a damaged one ({type(error).__name__}: {error})") from error
        return model

    def _tensors(self) -> dict[str, Array]:
        network = self.network
        tensors: dict[str, Array] = {
            **{f"lexicon.{name}": tensor for name, tensor in self.lexicon.tensors().items()},
            "input.columns": network.vocabulary.columns,
            "input.emphasis": network.vocabulary.emphasis,
            "input.raw_counts": np.array([network.vocabulary.raw_counts], np.uint8),
            "first.rows": network.rows,
            "first.scales": network.scales,
            "first.bias": network.bias,
        }
        for name, tower in zip(_TOWERS, (network.vector_tower, network.bits_tower), strict=True):
            for depth, layer in enumerate(tower):
                tensors[f"{name}.{depth}.weight"], tensors[f"{name}.{depth}.bias"] = layer
        for prefix, part in (("classifier.", self.classifier), ("topics.", self.topics), ("ranking.", self._ranking)):
            if part:
                tensors |= {prefix + name: tensor for name, tensor in part.tensors().items()}
        return {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}


def _info(info: Any) -> dict[str, Any]:
    """The name does not cover it, so what a later training reads of it is checked."""
    kinds: dict[str, Any] = {"recipe": dict, "documents": int, "warm_starts": int, "teacher": dict | None}
    if not isinstance(info, dict) or not all(isinstance(info[key], kinds[key]) for key in kinds.keys() & info):
        raise ModelError("the model's description of its training is damaged")
    return info


def _under(tensors: dict[str, Array], prefix: str) -> dict[str, Array]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _network(tensors: dict[str, Array]) -> Network:
    def tower(name: str) -> tuple[Layer, ...]:
        depth = max(1, len(_under(tensors, f"{name}.")) // 2)
        return tuple(Layer(tensors[f"{name}.{i}.weight"], tensors[f"{name}.{i}.bias"]) for i in range(depth))

    raw_counts = bool(read(tensors, "input.raw_counts", np.uint8, 1)[0])
    vocabulary = Vocabulary(tensors["input.columns"], tensors["input.emphasis"], raw_counts)
    first = tensors["first.rows"], tensors["first.scales"], tensors["first.bias"]
    return Network(vocabulary, *first, *map(tower, _TOWERS))


def _parts(tensors: dict[str, Array], lexicon: Lexicon) -> tuple[Classifier | None, Topics | None, Ranking | None]:
    return (
        Classifier.from_tensors(own, lexicon) if (own := _under(tensors, "classifier.")) else None,
        Topics.from_tensors(own) if (own := _under(tensors, "topics.")) else None,
        Ranking.from_tensors(own, lexicon) if (own := _under(tensors, "ranking.")) else None,
    )


def _name(tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        digest.update(tensor.data)
    return digest.hexdigest()[:16]


def _check(lexicon: Lexicon, network: Network) -> None:
    """The compiled forward pass checks no index, so everything that it relies on is checked here."""
    columns, emphasis, _ = network.vocabulary
    inputs, width = network.rows.shape
    expected: list[tuple[Array, type, tuple[int, ...]]] = [
        (lexicon.idf, np.float32, (len(lexicon),)),
        (columns, np.int32, (len(lexicon),)),
        (emphasis, np.float32, (len(lexicon),)),
        (network.rows, np.int8, (inputs, width)),
        (network.scales, np.float32, (inputs,)),
        (network.bias, np.float32, (width,)),
    ]
    for tower in (network.vector_tower, network.bits_tower):
        below = width
        for weight, bias in tower:
            expected += [(weight, np.float32, (below, bias.size)), (bias, np.float32, (bias.size,))]
            below = bias.size
    for array, dtype, shape in expected:
        if array.dtype != dtype or array.shape != shape or not array.size:
            raise ModelError(f"the model has {array.dtype}{array.shape} where {np.dtype(dtype)}{shape} belongs")
        if dtype is np.float32 and not np.abs(array).max() <= _LARGEST_WEIGHT:
            raise ModelError("the model has NaN or huge weights")
    # Narrow layers are padded, so a small file could otherwise take much memory. A wide one's sums would overflow.
    widths = [width, *(layer.bias.size for layer in network.vector_tower + network.bits_tower)]
    if inputs > len(lexicon) or len(widths) > 2 * MAX_DEPTH + 2 or max(widths) > MAX_WIDTH:
        sizes = f"{inputs:,} inputs, and {len(widths):,} layers up to {max(widths):,} wide"
        raise ModelError(f"the model's network is larger than training makes one: {sizes}")
    if columns.max() >= inputs:
        raise ModelError(f"the model maps a word to input {columns.max()}, and has {inputs} inputs")
    if network.bits % 8:
        raise ModelError(f"the model has {network.bits} bits, which is not a multiple of 8")
