"""Vectors that a kernel can keep in registers, for the loops that LLVM does not vectorise well by itself.

No instruction is named here. LLVM splits a vector to fit the CPU's registers, so the same code runs anywhere.
Arrays must be contiguous. An index counts items from the start, and is checked only with `NUMBA_BOUNDSCHECK=1`.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

from dbn.kernels.compiled import Array, address, kernel

# 32-bit lanes in one register of the CPU that numba compiles for.
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
REGISTER = 16 if "+avx512bw" in _FEATURES else 8 if "+avx2" in _FEATURES else 4


class _Lanes(numba.types.Type):  # type: ignore[misc]
    def __init__(self, item: Any, count: int) -> None:
        self.item, self.count = item, count
        super().__init__(f"Lanes({item}, {count})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.item).get_value_type(), lanes.count))


def _pick(builder: Any, lanes: Any, positions: Any) -> Any:
    return builder.shuffle_vector(lanes, lanes, ir.VectorType(ir.IntType(32), len(positions))(list(positions)))


def _address(context: Any, builder: Any, array: Any, args: Any, lanes: Any) -> Any:
    if numba.config.BOUNDSCHECK:
        size = context.make_array(array)(context, builder, args[0]).nitems
        for index in (args[1], builder.add(args[1], args[1].type(lanes.count - 1))):
            cgutils.do_boundscheck(context, builder, index, size)
    return address(context, builder, array, args, lanes)


def _repeat(builder: Any, value: Any, count: int) -> Any:
    return _pick(builder, builder.bitcast(value, ir.VectorType(value.type, 1)), [0] * count)


@intrinsic(prefer_literal=True)
def load(typing_context: Any, array: Any, at: Any, count: Any) -> Any:
    """`count` items, which must be a constant."""
    lanes = _Lanes(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args, context.get_value_type(lanes)), align=1)

    return lanes(array, numba.int64, count), emit


@intrinsic
def store(typing_context: Any, array: Any, at: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args, args[2].type), align=1)

    return numba.void(array, numba.int64, lanes), emit


@intrinsic
def as_word(typing_context: Any, lanes: Any) -> Any:
    """Eight bytes as one uint64, the first of them lowest."""
    return numba.uint64(lanes), lambda context, builder, signature, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def at_least(typing_context: Any, lanes: Any, floor: Any) -> Any:
    """A uint64 with a bit for each of 64 unsigned lanes, the first of them lowest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.icmp_unsigned(">=", args[0], _repeat(builder, args[1], 64)), ir.IntType(64))

    return numba.uint64(lanes, lanes.item), emit


@intrinsic
def add_scaled(typing_context: Any, totals: Any, integers: Any, factor: Any) -> Any:
    """Float32 totals, plus the integers times one float32 factor or times one each."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factors = args[2] if factor == totals else _repeat(builder, args[2], totals.count)
        products = builder.fmul(builder.sitofp(args[1], factors.type), factors, flags=["contract"])
        return builder.fadd(args[0], products, flags=["contract"])

    return totals(totals, integers, factor), emit


@intrinsic
def add_pair_products(typing_context: Any, totals: Any, pairs: Any, pair: Any) -> Any:
    """Int32 totals, each plus the dot product of its own pair of int16 with one pair that all share."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shared = builder.bitcast(_repeat(builder, builder.bitcast(args[2], ir.IntType(32)), totals.count), args[1].type)
        wide = ir.VectorType(ir.IntType(32), pairs.count)
        products = builder.mul(builder.sext(args[1], wide), builder.sext(shared, wide))
        halves = (_pick(builder, products, range(half, pairs.count, 2)) for half in (0, 1))
        return builder.add(args[0], builder.add(*halves))

    return totals(totals, pairs, pair), emit


@kernel
def flags_from(flags: Array, start: int) -> np.uint64:
    """A bit for each of the 64 bytes from `start` that there is, and that is not zero."""
    if start + 64 <= len(flags):
        return at_least(load(flags, start, 64), 1)
    bits = np.uint64(0)
    for i in range(len(flags) - start):
        bits |= np.uint64(flags[start + i]) << np.uint64(i)
    return bits
