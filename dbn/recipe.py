"""Every setting of training, and the two named sets of them."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

from dbn.errors import TrainingError

# Hears of a stage, how much of it is done and its total. It may raise to stop the work.
Progress = Callable[[str, int, int], None]

MIN_DOCUMENTS = 100
RECIPES = ("default", "classic")
MAX_WIDTH = 4096
MAX_DEPTH = 8

_MAX_VOCABULARY = 200_000


@dataclass(frozen=True)
class Recipe:
    """The field defaults are the default recipe. Zero epochs skip a stage."""

    name: str = "default"
    vocabulary: int = 20_000  # inputs of the network
    layers: tuple[int, ...] = (500, 250, 125)  # hidden layers under the vector
    bits_layers: tuple[int, ...] = ()  # hidden layers between the first and the bits
    dimensions: int = 10
    bits: int = 128
    objective: Literal["neighbours", "reconstruction"] = "neighbours"
    pretrain_epochs: int = 7  # for each layer
    finetune_epochs: int = 12
    sample_size: int = 24_000  # a larger collection is sampled
    seed: int = 0

    def __post_init__(self) -> None:
        if not 1 <= len(self.layers) <= MAX_DEPTH:
            raise TrainingError(f"a network has 1 to {MAX_DEPTH} hidden layers, not {len(self.layers)}")
        for setting, value, least, most in (
            ("vocabulary", self.vocabulary, 10, _MAX_VOCABULARY),
            ("dimensions", self.dimensions, 2, MAX_WIDTH),
            ("bits", self.bits, 8, MAX_WIDTH),
            ("seed", self.seed, 0, 2**63 - 1),
            *(("a layer's size", size, 2, MAX_WIDTH) for size in self.layers + self.bits_layers),
        ):
            if not least <= value <= most:
                raise TrainingError(f"{setting} must be from {least} to {most:,}, not {value}")
        if self.bits % 8:
            raise TrainingError(f"bits must be a multiple of 8, not {self.bits}")

    def describe(self) -> dict[str, Any]:
        """The settings as they read back from JSON."""
        return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}

    @classmethod
    def named(
        cls,
        name: str = "default",
        vocabulary: int | None = None,
        layers: tuple[int, ...] | None = None,
        dimensions: int | None = None,
        bits: int | None = None,
        seed: int = 0,
    ) -> Self:
        """A named recipe, with the sizes that are given in place of its own."""
        if name not in RECIPES:
            raise TrainingError(f"there is no recipe {name!r}; choose {' or '.join(RECIPES)}")
        recipe = cls(seed=seed)
        if name == "classic":
            recipe = replace(recipe, name=name, vocabulary=2000, bits_layers=(500,), objective="reconstruction")
            recipe = replace(recipe, pretrain_epochs=10, finetune_epochs=20)
        return replace(
            recipe,
            vocabulary=recipe.vocabulary if vocabulary is None else vocabulary,
            layers=recipe.layers if layers is None else tuple(layers),
            dimensions=recipe.dimensions if dimensions is None else dimensions,
            bits=recipe.bits if bits is None else bits,
        )
