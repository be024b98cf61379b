"""Draw plots with Matplotlib, without its global figure or a display."""

import io
import warnings
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator
from scipy.special import ndtr, ndtri

from dorsa.evaluation.report.content import Plot, rate_name, visible

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#6b7280", "#111827")
"""After Okabe and Ito: they stay apart for the colour-blind."""

_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)))
_GREY = "#6b7280"

_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9ca3af",
    "axes.labelcolor": "#374151",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8eaee",
    "xtick.color": _GREY,
    "ytick.color": _GREY,
    "legend.edgecolor": "none",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.hashsalt": "dorsa",
}

_RATE_TICKS = np.array([1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.05, 0.2, 0.5, 0.8, 0.95])


def draw(plot: Plot) -> tuple[bytes, bytes]:
    """The plot as PDF and as SVG."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script that the font lacks
        figure = Figure(figsize=(4.9, 3.3))
        axes = figure.add_axes((0.135, 0.14, 0.825, 0.83), xlabel=plot.x_label, ylabel=plot.y_label)
        handles = _histogram(axes, plot) if plot.kind == "histogram" else _curves(axes, plot)
        labels = [visible(line.label) for line in plot.lines]
        axes.legend(handles, labels, ncols=1 + len(labels) // 6, fontsize=8)
        pdf, svg = io.BytesIO(), io.BytesIO()
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return pdf.getvalue(), svg.getvalue()


def _histogram(axes: Axes, plot: Plot) -> list[Any]:
    """On a logarithmic scale, since errors happen in the tails."""
    shares = np.concatenate([[1], *(line.y for line in plot.lines)])
    floor = shares[shares > 0].min() / 2
    axes.set(yscale="log", ylim=(floor, 1.5))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(lambda value, _: rate_name(value))
    if plot.threshold is not None:
        axes.axvline(plot.threshold, color="#111827", linewidth=0.8, linestyle=_DASHES[1])
        axes.annotate(" threshold", (plot.threshold, 0.96), xycoords=("data", "axes fraction"), fontsize=8)
    return [
        axes.stairs(np.maximum(line.y, floor), line.x, baseline=floor, fill=True, color=colour, alpha=0.65)
        for line, colour in zip(plot.lines, _COLOURS[1::-1], strict=False)
    ]


def _curves(axes: Axes, plot: Plot) -> list[Any]:
    points = [np.array([line.x, line.y], float) for line in plot.lines]
    style: dict[str, Any] = {"linewidth": 1.7, "clip_on": False, "zorder": 3}
    if plot.kind in ("det", "roc"):
        points = _on_rate_axes(axes, points, plot.kind == "det")
        style["drawstyle"] = "steps-pre"
    elif plot.kind == "counts":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        style |= {"marker": "o", "markersize": 3}
    else:
        axes.xaxis.set_major_formatter(lambda value, _: rate_name(value))
    handles = [
        axes.plot(*xy, color=_COLOURS[n % len(_COLOURS)], linestyle=_DASHES[n % len(_DASHES)], **style)[0]
        for n, xy in enumerate(points)
    ]
    axes.yaxis.set_major_formatter(lambda value, _: rate_name(value))
    if plot.kind != "det":
        low, high = axes.get_ylim()
        axes.set_ylim(max(0, low), min(1, high))
    return handles


def _on_rate_axes(axes: Axes, points: list[np.ndarray], both: bool) -> list[np.ndarray]:
    """Scale the axes for small rates. A rate of 0 has no place on them, and is drawn along the edge."""
    everything, limits = np.hstack(points), []
    for axis, rates in zip((axes.xaxis, axes.yaxis), everything, strict=True):
        if axis is axes.yaxis and not both:
            limits.append((0.0, 1.0))
            continue
        least = np.min(rates, where=rates > 0, initial=0.02) if (rates[rates < 1] > 0).any() else 0.002
        low = float(_RATE_TICKS[max(least, 2e-8) > _RATE_TICKS][-1])
        limits.append((low, 0.5 if both and not _reaches_far(everything) else 0.95 if both else 1.0))
        getattr(axes, f"set_{axis.axis_name}scale")(*(("function",) if both else ("log",)), **_scale(both))
        getattr(axes, f"set_{axis.axis_name}lim")(limits[-1])
        ticks = _RATE_TICKS if both else 10.0 ** np.arange(-8, 1)
        axis.set_major_locator(FixedLocator([tick for tick in ticks if low <= tick <= limits[-1][1]]))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(
            lambda value, _: rate_name(value) if value >= 1e-4 else f"{value:.0e}".replace("-0", "-")
        )
    lows, highs = np.transpose(limits)[..., None]
    return [xy.clip(lows, highs) for xy in points]


def _scale(deviates: bool) -> dict[str, Any]:
    return {"functions": (ndtri, ndtr)} if deviates else {}


def _reaches_far(points: np.ndarray) -> bool:
    """Whether a curve has both rates above a fifth, and so would hardly show in the usual window."""
    return bool((points > 0.2).all(axis=0).any())
