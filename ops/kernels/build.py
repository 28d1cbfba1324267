"""Compile the installed kernels for each level of processor: build.py FOLDER [LEVEL...]

A trial run at one level shows the types that each kernel is called with. The other levels are compiled from that list
and never run, so the builder need not have their instructions.
"""

import importlib
import os
import pickle
import pkgutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dbn.kernels.cache import LEVELS, Cache, runnable


def build(folder, names):
    if unknown := set(names) - set(LEVELS):
        sys.exit(f"there is no level {', '.join(sorted(unknown))}: choose among {', '.join(LEVELS)}")
    folder.mkdir(exist_ok=True)
    first = next((name for name in runnable() if name in names), None)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:

        def run(name, *arguments):
            variables = {"NUMBA_CACHE_DIR": str(folder / name) if name else scratch}
            if name:
                variables |= {"NUMBA_CPU_NAME": LEVELS[name].cpu, "NUMBA_CPU_FEATURES": LEVELS[name].features}
            subprocess.run([sys.executable, *arguments], env=os.environ | variables, check=True)

        calls = Path(scratch, "calls")
        run(first, Path(__file__).with_name("trial.py"))
        run(first, __file__, "--list", calls)
        list(pool.map(lambda name: run(name, __file__, "--compile", calls), [name for name in names if name != first]))


def list_calls(file):
    calls = []
    for package in map(importlib.import_module, ("dbn", "indexer", "workers")):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if "dbn.kernels.compiled" not in Path(found.module_finder.find_spec(found.name).origin).read_text():
                continue
            if found.name.startswith(("dbn.evaluation", "workers.evaluation")):  # the images lack that extra
                continue
            for name, kernel in vars(importlib.import_module(found.name)).items():
                if isinstance(getattr(kernel, "_cache", None), Cache) and kernel.__module__ == found.name:
                    types = [key[0] for key in kernel._cache._cache_file._load_index()]
                    calls += [(found.name, name, each) for each in types]
                    if not types:
                        print(f"the trial never calls {found.name}.{name}, so containers will compile it")
    file.write_bytes(pickle.dumps(calls))


def compile_calls(file):
    for module, name, types in pickle.loads(file.read_bytes()):
        getattr(importlib.import_module(module), name).compile(types)


if __name__ == "__main__":
    if step := {"--list": list_calls, "--compile": compile_calls}.get(sys.argv[1]):
        step(Path(sys.argv[2]))
    else:
        build(Path(sys.argv[1]), sys.argv[2:] or list(LEVELS))
