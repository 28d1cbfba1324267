"""Where compiled kernels are kept: in an image's own folder, else wherever numba can write, else nowhere."""

import contextlib
import os
import platform
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from numba.core import caching, codegen, config
from numba.core.runtime import rtsys


class Level(NamedTuple):
    """A kind of processor to compile for. `needs` has all that `cpu` implies, so a host with them all can run it."""

    cpu: str
    needs: str
    tuning: str = ""

    @property
    def features(self) -> str:
        return ",".join([f"+{name}" for name in self.needs.split()] + self.tuning.split())


_V3 = "cmov cx8 cx16 fxsr mmx sahf popcnt crc32 sse sse2 sse3 ssse3 sse4.1 sse4.2 avx avx2 bmi bmi2 f16c fma lzcnt"
_V3 += " movbe xsave"
_V4 = f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl"
_ICE_LAKE = f"{_V4} avx512vnni avx512vpopcntdq avx512bitalg avx512vbmi avx512vbmi2"
# Best first. Only the first processors with AVX-512 slow their clocks for loops of full width.
LEVELS = {
    "x86_64": {
        "avx512vnni": Level("x86-64-v4", _ICE_LAKE, "-prefer-256-bit"),
        "avx512": Level("x86-64-v4", _V4),
        "avx2": Level("x86-64-v3", _V3),
    },
    "aarch64": {"neon": Level("generic", "neon fp-armv8")},
}.get(platform.machine(), {})


def runnable(features: Collection[str] = ()) -> list[str]:
    """The levels, best first, that a processor with these features can run; by default, this one."""
    features = features or codegen.get_host_cpu_features().split(",")
    return [name for name, level in LEVELS.items() if all(f"+{need}" in features for need in level.needs.split())]


def _use_prebuilt(folder: str | None) -> bool:
    """Must run before numba first compiles or loads anything, which is when it settles on a processor."""
    if not folder or config.CPU_NAME or config.CPU_FEATURES:
        return False
    for name in runnable():
        if Path(folder, name).is_dir():
            config.CPU_NAME, config.CPU_FEATURES = LEVELS[name].cpu, LEVELS[name].features
            config.CACHE_DIR = str(Path(folder, name))
            return True
    return False


class _ReadOnly:
    def ensure_cache_path(self) -> None:
        """numba would pass over a folder that it cannot write to."""


class _Prebuilt(_ReadOnly, caching.UserProvidedCacheLocator):  # type: ignore[misc]
    pass


class _BesideSource(_ReadOnly, caching.InTreeCacheLocator):  # type: ignore[misc]
    pass


class _WithoutGlobals:
    """The environment of one of numba's own functions, as it is saved. Compiled code reads only its constants."""

    def __init__(self, environment: Any) -> None:
        self._environment = environment

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild, (module, *rest) = self._environment.__reduce__()
        return rebuild, ("builtins" if module.startswith("numba.") else module, *rest)


class _Places(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (
        (_Prebuilt,)
        if _use_prebuilt(os.environ.get("NEARKIN_KERNELS"))
        else (*caching.CacheImpl._locator_classes, _BesideSource)
    )

    def reduce(self, compiled: Any) -> tuple[Any, ...]:
        """Loading a kernel would otherwise import much of numba, and scipy with it."""
        *parts, environments = super().reduce(compiled)
        return *parts, tuple(map(_WithoutGlobals, environments))


class Cache(caching.FunctionCache):  # type: ignore[misc]
    """numba checks every entry against the source's hash, its own version and the processor. A miss compiles."""

    _impl_class = _Places

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first get ready to compile, which is a third of a short command's time. A miss still does."""
        rtsys.initialize(context)
        with contextlib.suppress(OSError):  # such as a folder that only its installer may read
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a disk that is read-only or full only slows the next start
            super().save_overload(signature, compiled)
