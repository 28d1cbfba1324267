"""Reading stored tensors back. Compiled code checks no index, so whatever it relies on is checked here."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from dbn.errors import ModelError
from dbn.kernels.compiled import Array

_LARGEST = np.float64(1e9)


def to_json(value: object) -> Array:
    return np.frombuffer(json.dumps(value, ensure_ascii=False).encode(), np.uint8)


def read(tensors: Mapping[str, Array], name: str, dtype: type, *shape: int | None) -> Array:
    """The tensor of that name, if it has this type and shape. None stands for any size but zero."""
    if name not in tensors:
        raise ModelError(f"the tensor {name} is missing")
    array = tensors[name]
    fits = array.ndim == len(shape) and all(want in (None, size) for want, size in zip(shape, array.shape, strict=True))
    if array.dtype != dtype or not fits or not array.size:
        wanted = f"{np.dtype(dtype)}{shape}".replace("None", "any")
        raise ModelError(f"the tensor {name} is {array.dtype}{array.shape} where {wanted} belongs")
    if array.dtype.kind == "f" and not (np.abs(array) <= _LARGEST).all():
        raise ModelError(f"the tensor {name} has NaN or infinite values, or ones so large that a sum would be")
    return np.ascontiguousarray(array)


def read_strings(tensors: Mapping[str, Array], name: str, depth: int, length: int | None = None) -> list[Any]:
    """What `to_json` made of a list of strings (depth 1) or of a list of such lists (depth 2)."""
    data = read(tensors, name, np.uint8, None).tobytes()
    try:
        value = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"the tensor {name} is not JSON ({error})") from error
    if not _holds_strings(value, depth):
        raise ModelError(f"the tensor {name} is not a list of {'lists of ' * (depth - 1)}strings")
    if length not in (None, len(value)):
        raise ModelError(f"the tensor {name} has {len(value)} entries where {length} belong")
    return value


def _holds_strings(value: object, depth: int) -> bool:
    if not depth:
        return isinstance(value, str)
    return isinstance(value, list) and all(_holds_strings(item, depth - 1) for item in value)
