"""The paper's four figures, from our measurements, with the published values marked."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from benchmarks.paper.protocol import METHODS
from fairtrain.report.figures import COLOURS, create_panels, use_style


@use_style()
def draw(results: pd.DataFrame) -> dict[str, Figure]:
    """Figures 1 to 4, in order."""
    by_method = {method: results[results.method == method] for method in METHODS}
    return {
        "fnr": _bars({"": by_method[METHODS[0]]}, "fnr", "FNR"),
        "burden": _bars(by_method, "burden", "burden"),
        "plane": _plane(results),
        "nawb": _bars(by_method, "nawb", "NAWB"),
    }


def _bars(tables: dict[str, pd.DataFrame], metric: str, label: str) -> Figure:
    """A panel for each table, with a bar for each group and a gap between datasets."""
    groups = next(iter(tables.values()))
    places = np.arange(len(groups)) + 0.8 * pd.factorize(groups.dataset)[0]
    height = 0.8 + 0.15 * places[-1]
    figure, axes = create_panels(len(tables), 8 / len(tables), height, sharex=True, sharey=True)
    for ax, (title, rows) in zip(axes, tables.items(), strict=True):
        ax.barh(places, rows[metric], color=COLOURS[5], label="fairtrain")
        low, high = rows[f"{metric}_low"], rows[f"{metric}_high"]
        ax.hlines(places, low, high, color="black", linewidth=0.8, label="95% interval")
        published = rows[f"published_{metric}"]
        ax.plot(published, places, "D", color=COLOURS[1], markersize=3.5, label="published")
        ax.set(title=title, xlabel=label)
        if metric != "burden":
            ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes[0].set(xlim=(0, None), ylim=(places[-1] + 1, -1))
    axes[0].set_yticks(places, groups.dataset + ": " + groups.group)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return figure


def _plane(results: pd.DataFrame) -> Figure:
    """A row for each dataset. A group's rectangle has its AWB as area."""
    datasets = results.groupby("dataset", sort=False)
    figure, axes = create_panels(len(datasets) * len(METHODS), 2.2, 1.7, across=len(METHODS))
    for name, dataset in datasets:
        row, axes = axes[: len(METHODS)], axes[len(METHODS) :]
        for ax, method in zip(row, METHODS, strict=True):
            groups = dataset[dataset.method == method].itertuples()
            for group, colour in zip(groups, COLOURS, strict=False):
                corner = group.fnr, group.burden
                ax.plot(*corner, "o", color=colour, label=group.group)
                ax.add_patch(Rectangle((0, 0), *corner, edgecolor=colour, facecolor=(colour, 0.08)))
            ax.set(title=f"{name}, {method}", xlabel="FNR", xlim=(0, None), ylim=(0, None))
        row[0].set_ylabel("burden")
        row[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), labelspacing=0.1)
    return figure
