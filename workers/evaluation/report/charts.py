"""Charts as images in `data:` URLs.

No user's text enters a chart. Labels go in the page around it, where a `$` is no formula and every script has a font.
"""

import base64
import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dbn.kernels.compiled import Array

_OURS = {"ranked": "#c2410c", "vector": "#1d4ed8", "bits": "#047857"}
_THEIRS = ("#111827", "#6b7280", "#a8a29e", "#a78bfa", "#be185d")
_INK, _RULE = "#374151", "#e5e7eb"
_OUTLYING_PERCENT = 0.5


def method_colours(methods: Sequence[str]) -> dict[str, str]:
    return _OURS | dict(zip((method for method in methods if method not in _OURS), _THEIRS, strict=False))


def label_curves(ks: Sequence[int], shares: Mapping[str, Sequence[float]], chance: float, narrow: bool) -> str:
    """An image's text shrinks with it, so a phone gets a `narrow` one."""
    figure, axes = _chart(3.7, 4.2) if narrow else _chart(8.5, 3.8)
    colours = method_colours(list(shares))
    for method, curve in shares.items():
        ours = method in _OURS
        axes.plot(ks, curve, "o-" if ours else ".--", color=colours[method], linewidth=1.2 + ours, label=method)
    axes.set_xscale("log")
    axes.set_xticks(ks, map(str, ks))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("nearest neighbours", color=_INK)
    axes.set_ylabel(f"with the query's label (chance: {chance:.0%})", color=_INK)
    figure.legend(loc="outside lower center" if narrow else "outside right center", ncols=1 + 2 * narrow, frameon=False)
    return _url(figure, "svg")


def loss_curve(losses: Sequence[float]) -> str:
    figure, axes = _chart(3.3, 1.9)
    axes.plot(range(1, len(losses) + 1), losses, ".-", color=_OURS["vector"])
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.ticklabel_format(useOffset=False)
    axes.set_xlabel("epoch", color=_INK)
    return _url(figure, "svg")


def scatter(points: Array, colours: Sequence[str]) -> str:
    """A few far points may fall outside, or they would squeeze the rest into a corner."""
    figure, axes = _canvas(3.4, 3.4)
    axes.scatter(points[:, 0], points[:, 1], c=colours, s=np.clip(8000 / len(points), 6, 30), alpha=0.8, linewidths=0)
    if len(points) * _OUTLYING_PERCENT >= 100:
        low, high = np.percentile(points, [_OUTLYING_PERCENT, 100 - _OUTLYING_PERCENT], axis=0)
        room = 0.08 * (high - low) + 1e-6
        axes.set_xlim(low[0] - room[0], high[0] + room[0])
        axes.set_ylim(low[1] - room[1], high[1] + room[1])
    return _url(figure, "png")


def code_rows(codes: Array, colour_map: str) -> str:
    """A row a document, and a column for each value of its code, from -1 to 1."""
    figure, axes = _canvas(5, 3.2)
    reach = np.abs(codes).max()
    axes.imshow(codes, cmap=colour_map, vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
    return _url(figure, "png")


def _chart(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    axes = figure.add_subplot()
    axes.spines[:].set_visible(False)
    axes.grid(color=_RULE)
    axes.tick_params(length=0, labelcolor=_INK)
    return figure, axes


def _canvas(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure((width, height))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    return figure, axes


def _url(figure: Figure, kind: str) -> str:
    image = io.BytesIO()
    figure.savefig(image, format=kind, dpi=200)
    return f"data:image/{kind}{'+xml' * (kind == 'svg')};base64,{base64.b64encode(image.getvalue()).decode()}"
