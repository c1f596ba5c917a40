"""Where the marks of the page's own charts go, as percentages. The browser draws them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairtrain.report.data import ReportData
from fairtrain.report.numbers import Unit, format_number

MOST_BARS = 12  # groups, so that the first page stays one page
MOST_PANELS = 12


@dataclass(frozen=True)
class Bar:
    text: str
    length: float
    low: float
    high: float


@dataclass(frozen=True)
class Efforts:
    """By attribute and group: a bar for each model. ``factor`` is what the points are times."""

    bars: dict[str, dict[str, list[Bar]]]
    factor: float
    has_small_group: bool
    left_out: int


def build_efforts(report_data: ReportData, models: list[str]) -> Efforts:
    tables = [report_data.efforts[name] for name in models]
    groups = tables[-1].dropna(subset="value")
    attributes = report_data.attributes[: MOST_BARS // 2]
    most = max(MOST_BARS - 2 * (len(attributes) - 1), 2)
    ranks = groups.groupby("attribute").rows.rank(method="first", ascending=False)
    ranks = ranks[ranks.index.isin(attributes, level=0)]
    shown = groups[groups.index.isin(ranks[ranks <= most].nsmallest(MOST_BARS).index)]
    values = 100 * pd.concat(table.reindex(shown.index)[["value", "high"]] for table in tables)
    unit = Unit.of(values.value)
    # A tiny group's interval must not squeeze every bar.
    full = min(np.nanmax(values.to_numpy(), initial=0), 1.5 * values.value.max()) or 1.0
    bars: dict[str, dict[str, list[Bar]]] = {}
    for (attribute, group), is_small in shown.is_small.items():
        ends = [100 * t.loc[(attribute, group), ["value", "low", "high"]] for t in tables]
        bars.setdefault(attribute, {})[group + " *" * is_small] = [
            Bar(unit(own.value), *np.nan_to_num(100 * own.to_numpy(float) / full).clip(0, 100))
            for own in ends
        ]
    return Efforts(bars, unit.factor, bool(shown.is_small.any()), len(groups) - len(shown))


@dataclass(frozen=True)
class Panel:
    """One feature. ``scores`` has each model's, from 0 to 100, at each of the ``values``."""

    feature: str
    is_number: bool
    values: list[str]
    scores: list[list[float]]

    @property
    def ticks(self) -> list[tuple[float, str]]:
        last = len(self.values) - 1
        return [(100 * i / last, self.values[i]) for i in sorted({0, last // 2, last})]

    def line(self, model: int) -> str:
        last = len(self.values) - 1
        return " ".join(
            f"{100 * i / last:.1f},{100 - y:.1f}" for i, y in enumerate(self.scores[model])
        )


def build_panels(report_data: ReportData, models: list[str]) -> list[Panel]:
    """The features that move a score most."""
    if report_data.effects is None or report_data.effects.empty:
        return []
    by_feature = report_data.effects.groupby("feature", sort=False)
    swings = by_feature[models].agg(np.ptp).max(axis=1)
    return [
        Panel(
            feature,
            bool(rows.is_number.iloc[0]),
            [_format_value(value) for value in rows.value],
            (100 * rows[models].to_numpy().T).round(1).tolist(),
        )
        for feature in swings.nlargest(MOST_PANELS).index
        if len(rows := by_feature.get_group(feature)) > 1
    ]


def _format_value(value: float | str) -> str:
    return (
        value if isinstance(value, str) else format_number(int(value) if value % 1 == 0 else value)
    )
