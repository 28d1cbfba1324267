#!/usr/bin/env bash
# Install nearkin into clean environments, from a wheel and from git, and use it away from the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."
uv=$PWD/.cache/uv/bin/uv
# Beside uv's cache, so that torch is linked into each environment and not copied.
scratch=$(mktemp -d "$("$uv" cache dir)/../nearkin-installs.XXXXXX")
scratch=$(cd "$scratch" && pwd)
home=$(mktemp -d)
trap 'rm -rf "$scratch" "$home"' EXIT

install() {  # NAME REQUIREMENT
    echo "== Installing $2"
    "$uv" venv --quiet --python .venv/bin/python "$scratch/$1"
    "$uv" pip install --quiet --python "$scratch/$1" --constraints requirements.lock "$2"
}

away() {  # NAME PROGRAM ARGUMENT...
    (cd "$scratch" && env -i HOME="$home" PATH="$PATH" LANG=C.UTF-8 NEARKIN_HOME="$home/$1" NEARKIN_TEACHER=none "$1/bin/$2" "${@:3}")
}

"$uv" build --quiet --wheel --out-dir "$scratch"
wheel=$(echo "$scratch"/nearkin-*.whl)

install client "$wheel"
away client python -c '
from importlib.util import find_spec
from nearkin import Client, Publisher
heavy = [name for name in ("numpy", "numba", "torch") if find_spec(name)]
assert not heavy, f"the client alone installed {heavy}"'

install wheel "${wheel}[all]"
away wheel nearkin demo

install git "nearkin[all] @ git+file://$PWD"
away git nearkin demo
