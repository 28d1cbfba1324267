"""Where training runs. With `auto`, a GPU that turns out to be of no use costs time, and not the model."""

import logging
from collections.abc import Callable
from typing import TypeVar

import torch

from dbn.errors import TrainingError

T = TypeVar("T")

log = logging.getLogger(__name__)


def on_device(name: str, work: Callable[[torch.device], T]) -> tuple[T, str | None]:
    """The result, and why it was not made on the GPU if one was tried. `work` may be run twice."""
    if name not in ("auto", "cpu", "cuda"):
        raise TrainingError(f"there is no device {name!r}; choose auto, cpu or cuda")
    if name == "cuda" and not torch.cuda.is_available():
        raise TrainingError("the device is cuda, but torch finds no GPU; choose auto or cpu")
    if name == "cpu" or not torch.cuda.is_available():
        return work(torch.device("cpu")), None
    if not (fault := _fault_of_gpu()):
        try:
            return work(torch.device("cuda")), None
        except torch.OutOfMemoryError:
            fault = "the GPU ran out of memory"
        finally:
            torch.cuda.empty_cache()  # a trainer rests for hours
    if name == "cuda":
        raise TrainingError(f"{fault}; choose the device auto or cpu")
    log.warning("training on the CPU, as %s", fault)
    return work(torch.device("cpu")), fault


def _fault_of_gpu() -> str | None:
    """torch sees a card even if it was built with no kernels for it."""
    try:
        square = torch.ones(8, 8, device="cuda")
        (square @ square).sum().item()
    except (RuntimeError, AssertionError) as error:
        return f"torch cannot use the GPU ({str(error).strip().partition(chr(10))[0][:160]})"
    return None
