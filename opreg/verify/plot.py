"""Draw where a failed case is wrong."""

import math
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, MultipleLocator

from opreg.dtypes import Array
from opreg.testing.diagnosis import miss
from opreg.testing.memory import is_poison
from opreg.verify.verdict import Mismatch, Verdict

MOST_CELLS = (128, 256)  # so that one wrong element stays a few pixels wide
SHADED = (1e-7, 1)
# From least to most telling: a cell that stands for many elements shows the highest.
KINDS = {"right": "#e8e8e8", "NaN or infinity misplaced": "#1f5fbf", "never written": "#111111"}


def plot(verdict: Verdict, path: Path) -> None:
    figure = Figure(figsize=(11, 4.6 * len(verdict.mismatches)), layout="constrained")
    figure.suptitle(f"{verdict.trial.op.name} {verdict.trial.name}", fontweight="bold")
    panels = figure.subplots(len(verdict.mismatches), squeeze=False)[:, 0]
    texts = verdict.faults[-len(verdict.mismatches) :]
    for axes, mismatch, text in zip(panels, verdict.mismatches.values(), texts, strict=True):
        axes.set_title(textwrap.fill(text.partition("\n")[0], 115), fontsize=10, loc="left")
        _draw(figure, axes, mismatch)
    legend = [Patch(facecolor=colour, edgecolor="grey", label=kind) for kind, colour in KINDS.items()]
    figure.legend(handles=legend, loc="outside lower center", ncols=len(legend), frameon=False)
    figure.savefig(path, dpi=110)


def _draw(figure: Any, axes: Any, mismatch: Mismatch) -> None:
    got, bounds, wrong = mismatch
    width = got.shape[-1] if got.ndim else 1
    with np.errstate(all="ignore"):
        distance = miss(got, bounds)
    unwritten = wrong & is_poison(got)
    kinds = np.select([unwritten, wrong & np.isinf(distance)], [2, 1], 0)
    shades = np.where(wrong & (kinds == 0), np.clip(distance, *SHADED), 0)
    kinds, shades = (_pooled(layer.reshape(-1, width)) for layer in (kinds, shades))

    placing = {"extent": (-0.5, width - 0.5, got.size // width - 0.5, -0.5), "aspect": "auto"}
    axes.imshow(
        kinds, ListedColormap(list(KINDS.values())), vmin=0, vmax=2, interpolation="nearest", **placing
    )
    shown = np.ma.masked_where((shades == 0) | (kinds > 0), shades)
    image = axes.imshow(shown, "autumn_r", LogNorm(*SHADED), interpolation="nearest", **placing)
    figure.colorbar(image, label="distance from the allowed interval, relative", extend="both")
    axes.set_xlabel(f"axis {max(got.ndim - 1, 0)}")
    axes.set_ylabel({0: "", 1: "", 2: "axis 0"}.get(got.ndim, f"axes 0 to {got.ndim - 2}, flattened"))
    axes.xaxis.set_major_locator(MultipleLocator(2 ** max(math.floor(math.log2(width)) - 3, 0)))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _pooled(layer: Array) -> Array:
    for axis, most in enumerate(MOST_CELLS):
        cells = min(layer.shape[axis], most)
        layer = np.maximum.reduceat(layer, np.arange(cells) * layer.shape[axis] // cells, axis)
    return layer
