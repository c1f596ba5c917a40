"""A report's figures. They use no pyplot and leave Matplotlib's settings as they were."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from fairtrain.files import stage_file
from fairtrain.report.data import ReportData
from fairtrain.report.tables import get_title

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
GREYS = ("#999999", "#56B4E9")
MOST_GROUPS = len(COLOURS)  # of an attribute, the largest first; tables hold them all
MOST_PANELS_ACROSS = 4
STYLE: Any = {
    "text.parse_math": False,  # users' names may hold dollar signs
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # journals refuse the default's Type 3 fonts
    "svg.hashsalt": "fairtrain",
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
}


@contextmanager
def use_style() -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the pages' text
        yield


def create_panels(
    count: int, width: float, height: float, across: int = MOST_PANELS_ACROSS, **share: Any
) -> tuple[Figure, list[Axes]]:
    rows, columns = -(-count // across), min(count, across)
    figure = Figure((1.2 + width * columns, 0.5 + height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **share).flat)
    for spare in axes[count:]:
        spare.remove()
    for ax in axes[:count]:
        ax.locator_params(nbins=4)
    return figure, axes[:count]


def shorten_name(name: str) -> str:
    # Matplotlib's legends skip labels that start with an underscore.
    return f" {name if len(name) <= 32 else name[:31] + '…'}"


@use_style()
def save_png(figure: Figure, path: Path) -> None:
    with stage_file(path) as scratch:
        figure.savefig(scratch, dpi=130, metadata={"Software": None})


@use_style()
def save_vector(figure: Figure, path: Path) -> None:
    """A PDF or an SVG, by the path's suffix, with no date in it."""
    dated = "CreationDate" if path.suffix == ".pdf" else "Date"
    with stage_file(path) as scratch:
        figure.savefig(scratch, metadata={dated: None})


@use_style()
def to_svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    return text.getvalue()[text.getvalue().index("<svg") :]


@use_style()
def draw_all(report_data: ReportData) -> dict[str, Figure]:
    if not report_data.attributes:
        return {}
    models = {
        name: _select_shown_groups(report_data, groups)
        for name, groups in report_data.by_group.items()
    }
    methods = report_data.methods
    if not methods:
        return {"groups": _draw_bars(models, [("", "mean_prediction"), ("", "rmse")])}
    if not report_data.is_labelled:
        return {
            "approval": _draw_bars(models, [(methods[0], "approval_rate")]),
            "burden": _draw_bars(models, [(m, "rejected_burden") for m in methods], by_method=True),
        }
    figures = {
        "fnr": _draw_bars(models, [(methods[0], "fnr")]),
        "burden": _draw_bars(models, [(method, "burden") for method in methods], by_method=True),
        "plane": _draw_plane(models, methods, report_data.attributes),
        "nawb": _draw_bars(models, [(method, "nawb") for method in methods], by_method=True),
    }
    return figures | draw_for_page(report_data)


@use_style()
def draw_for_page(report_data: ReportData) -> dict[str, Figure]:
    """Those that a page shows. It has the others' figures in its tables and its own charts."""
    if not report_data.methods:
        return draw_all(report_data)
    if report_data.calibration is None:
        return {}
    models = {
        name: _select_shown_groups(report_data, groups)
        for name, groups in report_data.by_group.items()
    }
    return {
        "calibration": _draw_calibration(report_data.calibration, models, report_data.attributes)
    }


def _select_shown_groups(report_data: ReportData, groups: pd.DataFrame) -> pd.DataFrame:
    groups = groups.reset_index()
    rank = groups.groupby(["method", "attribute"])["count"].rank(method="first", ascending=False)
    return groups[groups.attribute.isin(report_data.attributes) & (rank <= MOST_GROUPS)]


def _draw_bars(
    models: dict[str, pd.DataFrame], shown: Sequence[tuple[str, str]], by_method: bool = False
) -> Figure:
    """A panel for each (method, metric), with a bar and an interval for each group and model."""
    subject = list(models.values())[-1]
    groups = subject[subject.method == shown[0][0]]
    # Half a row of space between attributes.
    indices = np.arange(len(groups)) + 0.5 * pd.factorize(groups.attribute)[0]
    height = 0.6 + (0.14 + 0.09 * len(models)) * (indices[-1] + 1)
    figure, axes = create_panels(
        len(shown), 2.1 if len(shown) > 2 else 6.3 / len(shown), height, sharey=True
    )
    colours, thickness = [*GREYS[: len(models) - 1], COLOURS[0]], 0.8 / len(models)
    for ax, (method, metric) in zip(axes, shown, strict=True):
        for index, (name, table) in enumerate(models.items()):
            rows = table[table.method == (method if by_method else table.method.iloc[0])]
            at = indices + (index - (len(models) - 1) / 2) * thickness
            ax.barh(at, rows[metric], thickness, color=colours[index], label=name)
            ax.hlines(
                at,
                *(rows.get(f"{metric}_{end}", np.nan) for end in ("low", "high")),
                color="black",
                linewidth=0.8,
            )
        ax.set(xlabel=get_title(metric), title=method if by_method else "")
    names = groups.attribute + ": " + groups.group
    stars = np.where(groups.small_group, " *", "")
    axes[0].set_yticks(
        indices, [shorten_name(name) + star for name, star in zip(names, stars, strict=True)]
    )
    axes[0].invert_yaxis()
    if len(models) > 1:
        figure.legend(
            *axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=len(models)
        )
    return figure


def _draw_plane(
    models: dict[str, pd.DataFrame], methods: list[str], attributes: list[str]
) -> Figure:
    """FNR against burden. A group's rectangle has its AWB as area; the first model's is dashed."""
    first, subject = next(iter(models.values())), list(models.values())[-1]
    across = min(len(methods), MOST_PANELS_ACROSS)
    slots = -(-len(methods) // across) * across
    figure, axes = create_panels(slots * len(attributes), 2.1, 1.9, across)
    for row, attribute in enumerate(attributes):
        for ax, method in zip(
            axes[row * slots :], [*methods, *[""] * (slots - len(methods))], strict=False
        ):
            if not method:
                ax.remove()
                continue
            for table in (first, subject) if len(models) > 1 else (subject,):
                groups = table[(table.method == method) & (table.attribute == attribute)]
                for group, colour in zip(groups.itertuples(), COLOURS, strict=False):
                    look: dict[str, Any] = {"facecolor": "none", "linestyle": "--"}
                    if table is subject:
                        look = {"facecolor": (colour, 0.15)}
                        ax.plot(
                            group.fnr,
                            group.burden,
                            "o",
                            color=colour,
                            label=shorten_name(group.group),
                        )
                    if group.fnr > 0:
                        ax.add_patch(
                            Rectangle((0, 0), group.fnr, group.burden, edgecolor=colour, **look)
                        )
            ax.autoscale()
            ax.set(
                title=f"{method},{shorten_name(attribute)}",
                xlabel="FNR",
                xlim=(0, None),
                ylim=(0, None),
            )
        axes[row * slots].set_ylabel("burden")
        axes[row * slots + across - 1].legend(
            loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0
        )
    return figure


def _draw_calibration(
    bins: pd.DataFrame, models: dict[str, pd.DataFrame], attributes: list[str]
) -> Figure:
    names, subject = list(models), list(models.values())[-1]
    figure, axes = create_panels(len(attributes), 3.0, 2.8, across=3)
    for ax, attribute in zip(axes, attributes, strict=True):
        ax.plot([0, 1], [0, 1], color="#cccccc", linewidth=1)
        handles = []
        groups = subject.group[subject.attribute == attribute].unique()
        for group, colour in zip(groups, COLOURS, strict=False):
            own = bins[(bins.attribute == attribute) & (bins.group == group)]
            for name, style in {names[0]: "--", names[-1]: ".-"}.items():
                ax.plot(
                    "score",
                    "observed",
                    style,
                    data=own[own.model == name],
                    color=colour,
                    linewidth=1,
                )
            handles.append(Line2D([], [], color=colour, marker=".", label=shorten_name(group)))
        ax.set(title=shorten_name(attribute), xlabel="mean score", ylabel="share truly desired")
        ax.legend(handles=handles, loc="upper left")
    return figure
