"""How numba is used everywhere: compiled once, cached on disk, and free of the GIL."""

import functools
import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from dbn.kernels.cache import Cache

F = TypeVar("F", bound=Callable[..., Any])
Array = NDArray[Any]

_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*|.*)", re.MULTILINE)

# Inside a kernel this is what an int is, so the type checker may as well take it for one.
int64 = cast(Callable[[Any], int], np.int64)


def kernel(function: F) -> F:
    return _cached(function)


def brief(function: F) -> F:
    """A kernel that keeps the GIL: winning it back from another thread would take longer than the work."""
    return _cached(function, nogil=False)


def allocation_free(function: F) -> F:
    """A kernel that may not allocate, and so counts no references: for one that is called once a word or a text."""
    return _cached(function, _nrt=False)


def arithmetic(function: F) -> F:
    """A kernel on finite floats. Multiplies and adds may fuse, but sums keep their order."""
    return _cached(function, fastmath={"contract", "nnan", "nsz"})


def reordered(function: F) -> F:
    """A kernel whose sums may be taken in any order, which lets them be vectorised."""
    return _cached(function, fastmath=True)


def _cached(function: F, nogil: bool = True, **options: Any) -> F:
    # numba's cache goes by a kernel's name and its own file, and would miss a change to what it calls or reads.
    function.__qualname__ += f"_{digest_of_code(function)}" + "_checked" * bool(numba.config.BOUNDSCHECK)
    compiled = numba.njit(nogil=nogil, error_model="numpy", **options)(function)
    compiled._cache = Cache(function)  # as `cache=True` does, with numba's own class
    return cast(F, compiled)


def digest_of_code(function: Callable[..., Any]) -> str:
    """Changes whenever any of our source does that the function could reach."""
    return _digest_of_imports(function.__code__.co_filename, function.__module__)


@functools.cache
def _digest_of_imports(source: str, module: str) -> str:
    """Of this file and all in its tree that it imports, however indirectly: a kernel can reach nothing else."""
    root = str(Path(source).parents[module.count(".") + source.endswith("/__init__.py")])
    reached, waiting = {source}, [source]
    while waiting:
        new = _imported(waiting.pop(), root) - reached
        reached |= new
        waiting += new
    return hashlib.sha256(b"".join(map(_source, sorted(reached)))).hexdigest()[:8]


@functools.cache
def _imported(source: str, root: str) -> frozenset[str]:
    """Parsing the files would slow every start. A pattern is enough, as the linter allows no relative import."""
    modules = []
    for package, names in _IMPORT.findall(_source(source).decode()):
        modules += [package, *(f"{package}.{name}".lstrip(".") for name in re.findall(r"[\w.]+", names))]
    stems = [f"{root}/{module.replace('.', '/')}" for module in modules if module]
    return frozenset(path for stem in stems for path in (f"{stem}.py", f"{stem}/__init__.py") if _is_file(path))


@functools.cache
def _source(path: str) -> bytes:
    return Path(path).read_bytes()


_is_file = functools.cache(os.path.isfile)  # making a `Path` of each would take longer than all the rest


def inlined(function: F) -> F:
    """For the small helpers of a kernel's inner loop, where a call would cost more than the work."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


@intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    """The number of set bits in a uint64, as an int64. One instruction where the CPU has it."""
    return numba.int64(numba.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def trailing_zeros(typing_context: Any, word: Any) -> Any:
    """The number of a uint64's lowest set bit, or 64."""
    return numba.int64(numba.uint64), lambda context, builder, signature, args: builder.cttz(args[0], ir.IntType(1)(0))


@intrinsic
def leading_zeros(typing_context: Any, word: Any) -> Any:
    return numba.int64(numba.uint64), lambda context, builder, signature, args: builder.ctlz(args[0], ir.IntType(1)(0))


def address(context: Any, builder: Any, array: Any, args: Any, pointee: Any) -> Any:
    """For an intrinsic: a pointer to item `args[1]` of the contiguous array `args[0]`."""
    item = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
    return builder.bitcast(item, pointee.as_pointer())


@intrinsic
def pointer(typing_context: Any, address: Any) -> Any:
    """For `numba.carray`, which makes an array of memory that the kernel's caller keeps alive."""
    signature = numba.types.voidptr(numba.int64)
    return signature, lambda context, builder, _, args: builder.inttoptr(args[0], ir.IntType(8).as_pointer())


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading an item of a contiguous array into the cache. An index that is out of range does no harm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        item, word = address(context, builder, array, args, ir.IntType(8)), ir.IntType(32)
        hint = ir.FunctionType(ir.VoidType(), [item.type, word, word, word])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [item.type], hint), [item, *map(word, (0, 3, 1))]
        )

    return numba.void(array, numba.int64), emit
