"""The accuracy-gap frontier, with the do-nothing control beside it."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairtrain.report import figures
from fairtrain.report.numbers import Unit, format_ratio
from fairtrain.report.tables import CURVES, get_candidate_names
from fairtrain.report.tradeoff import select_points

MOST_TICKS = 8
LEGEND_WIDTH = 32  # characters
LABEL_WIDTH, LABEL_HEIGHT = 0.2, 0.07  # as shares of a panel
CURVE_LABELS = {
    "group_aware": "sensitive columns as inputs (group_aware)",
    "fnr_penalty": "penalty on error rates (fnr_penalty)",
    "control": "reference, accepting more people",
}


@dataclass
class Frontier:
    """The figure, and what to show when the pointer is over each of its points."""

    figure: Figure
    details: list[str] = field(default_factory=list)

    def to_svg(self) -> str:
        svg = figures.to_svg(self.figure)
        for index, detail in enumerate(self.details):
            tag = f'<g id="point-{index}">'
            svg = svg.replace(tag, f'<g class="point"><title>{escape(detail)}</title>')
        return svg


@figures.use_style()
def draw_run_frontier(frontier: pd.DataFrame) -> Frontier:
    """Test rows, over all methods. The gap itself is shown where a share of it would mislead."""
    figure = Figure((8.4, 3.9), layout="constrained")
    drawn, (by_weight, by_accuracy) = Frontier(figure), figure.subplots(1, 2, sharey=True)
    draw_run(drawn, by_weight, by_accuracy, frontier)
    figure.legend(*by_accuracy.get_legend_handles_labels(), loc="outside upper left", ncols=3)
    return drawn


def draw_run(drawn: Frontier, by_weight: Axes, by_accuracy: Axes, frontier: pd.DataFrame) -> None:
    """The gap against ``lambda_nawb``, and against accuracy, on axes that share their y."""
    test, gap, unit = select_points(frontier), "net_gap_left", Unit()
    if not test.reference_gap_is_clear.all():
        gap, unit = "gap", Unit.of(test.gap)
    colours = dict(zip(CURVES, figures.COLOURS, strict=False))
    points = _draw_points(drawn, by_accuracy, test, gap, unit, colours, "trained")
    for index, (_, curve) in enumerate(points[points.lambda_nawb > 0].groupby("model", sort=False)):
        x, colour = curve.lambda_nawb * 1.06**index, curve.colour.iloc[0]  # intervals side by side
        low, high = (unit.factor * curve[f"{gap}_{end}"] for end in ("low", "high"))
        by_weight.vlines(x, low, high, color=colour, alpha=0.35)
        by_weight.plot(x, curve.y, "o-", color=colour, linewidth=1.2, markersize=4)
        by_weight.plot(x[curve.chosen], curve.y[curve.chosen], "*", color=colour, markersize=13)
    for level in points.y[points.lambda_nawb == 0]:
        by_weight.axhline(level, color=figures.GREYS[0], linewidth=0.8, linestyle=":")
    weights = np.unique(points.lambda_nawb[points.lambda_nawb > 0])
    weights = weights[:: len(weights) // MOST_TICKS + 1]
    by_weight.set(xscale="log", xlabel="lambda_nawb")
    by_weight.set(ylabel=f"NAWB gap{unit.suffix}" if gap == "gap" else "net gap left")
    by_weight.set_xticks(weights, [f"{weight:g}" for weight in weights])
    by_weight.minorticks_off()
    _label_points(by_accuracy, points)


@figures.use_style()
def draw_comparison_frontier(frontier: pd.DataFrame) -> Frontier:
    """Test rows: a panel for each ``dataset``, and a colour for each ``variant``."""
    test = select_points(frontier).query("model != 'chosen'")
    if test.variant.nunique() > 1:  # the colours are needed for the variants
        test = test[~test.model.isin(CURVES[1:])]
    datasets, variants = test.groupby("dataset", sort=False), list(test.variant.unique())
    figure, axes = figures.create_panels(len(datasets), 7.0 / min(len(datasets), 2), 3.6, across=2)
    drawn, legend = Frontier(figure), dict[str, Artist]()
    for ax, (dataset, runs) in zip(axes, datasets, strict=True):
        unit, points = Unit.of(runs.gap), []
        for variant, rows in runs.groupby("variant", sort=False):
            colour = figures.COLOURS[variants.index(variant) % len(figures.COLOURS)]
            colours = dict(zip(CURVES, (colour, *figures.COLOURS[1:]), strict=False))
            points.append(_draw_points(drawn, ax, rows, "gap", unit, colours, variant or "trained"))
        _label_points(ax, pd.concat(points))
        ax.set(title=figures.shorten_name(dataset), ylabel=f"NAWB gap{unit.suffix}")
        handles, labels = ax.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    figure.legend(list(legend.values()), list(legend), loc="outside upper left", ncols=3)
    return drawn


def _draw_points(
    drawn: Frontier,
    ax: Axes,
    rows: pd.DataFrame,
    gap: str,
    unit: Unit,
    colours: Mapping[str, str],
    label: str,
) -> pd.DataFrame:
    """Returns the points that were drawn."""
    rows = rows.assign(
        x=100 * rows.accuracy, y=unit.factor * rows[gap], candidate=get_candidate_names(rows)
    )
    colours = {**colours, "control": figures.GREYS[0], "incumbent": "black"}
    rows = rows.assign(colour=rows.model.map(colours).fillna(colours["trained"]))
    reference = rows[rows.lambda_nawb == 0]
    for kind, own in rows.groupby("model", sort=False):
        if kind not in (*CURVES, "control"):
            continue
        curve = pd.concat([reference, own[own.lambda_nawb != 0]])
        name = CURVE_LABELS.get(str(kind)) or f" {textwrap.fill(label, LEGEND_WIDTH)}"
        style = "--" if kind == "control" else "-"
        ax.plot(curve.x, curve.y, style, color=colours[str(kind)], linewidth=1.2, label=name)
    # Accuracy's own interval is the same for all and would drown the paired differences.
    shown = rows[rows.model.isin(CURVES) & rows.requested]
    low, high = (unit.factor * shown[f"{gap}_{end}"] for end in ("low", "high"))
    ax.vlines(shown.x, low, high, colors=list(shown.colour), alpha=0.2)
    ends = (shown[f"accuracy_change_{end}"] - shown.accuracy_change for end in ("low", "high"))
    left, right = (shown.x + 100 * end for end in ends)
    ax.hlines(shown.y, left, right, colors=list(shown.colour), alpha=0.2)
    for row in rows.dropna(subset="y").itertuples():
        marker = "o" if row.model in CURVES else "." if row.model == "control" else "s"
        ax.plot(
            row.x,
            row.y,
            "*" if row.chosen else marker,
            color=row.colour,
            markersize=13 if row.chosen else 6,
            markerfacecolor=row.colour if row.requested or marker == "." else "white",
            label="saved model" if row.chosen else None,
            gid=f"point-{len(drawn.details)}",
        )
        drawn.details.append(_describe_point(row, label))
    return rows.dropna(subset="y")


def _describe_point(row: Any, label: str) -> str:
    unit = Unit.of([row.gap])
    text = (
        f"{row.candidate} {label}\n"
        f"accuracy {row.accuracy:.1%} ({100 * row.accuracy_change:+.1f} points)\n"
        f"approval rate {row.approval_rate:.1%}\nNAWB gap{unit.suffix}: {unit(row.gap)}"
    )
    left = f"\ngap left {format_ratio(row.gap_left)}, net {format_ratio(row.net_gap_left)}"
    return text + left * bool(row.reference_gap_is_clear)


def _label_points(ax: Axes, points: pd.DataFrame) -> None:
    """A point is labelled only where there is room above it, to its right or else to its left."""
    top = min(ax.get_ylim()[1], 1.6 * np.max(points.y.to_numpy(), initial=0)) or 1.0
    ax.set(xlabel="test accuracy, %", xlim=ax.get_xlim(), ylim=(0, top))
    positions = ax.transLimits.transform(points[["x", "y"]].to_numpy())
    occupied = list(positions)
    for row, position in zip(points.itertuples(), positions, strict=True):
        for side in (1, -1) if row.model != "control" else ():
            centre = position + np.array([side * LABEL_WIDTH, LABEL_HEIGHT]) / 2
            overlaps = np.abs(np.array(occupied) - centre) < [0.49 * LABEL_WIDTH, LABEL_HEIGHT]
            if 0.05 < centre[0] < 0.95 and not overlaps.all(1).any():
                _, is_weighted, weight = row.candidate.partition("=")
                ax.annotate(
                    f"λ={weight}" if is_weighted else row.candidate, (row.x, row.y), (5 * side, 4),
                    textcoords="offset points", ha="left" if side > 0 else "right", fontsize=8,
                    color=row.colour,
                )  # fmt: skip
                occupied.append(centre)
                break
