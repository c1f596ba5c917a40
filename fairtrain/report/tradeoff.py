"""What a run's frontier shows, as one table and a sentence for each curve."""

from typing import Any

import numpy as np
import pandas as pd

from fairtrain.errors import format_values
from fairtrain.metrics.alternative import NEGLIGIBLE
from fairtrain.report.numbers import format_percent, format_ratio
from fairtrain.report.tables import CURVES, NO_CLEAR_GAP

NEGLIGIBLE_GAIN = 0.05  # in net gap left


def select_points(frontier: pd.DataFrame) -> pd.DataFrame:
    """The test rows, over all methods."""
    return frontier[(frontier.split == "test") & (frontier.method == "")]


def build_table(frontier: pd.DataFrame) -> pd.DataFrame:
    """A row for each ``lambda_nawb``, and three columns for each curve."""
    points = select_points(frontier).query("model != 'control'")
    names = points.lambda_nawb.map("{:g}".format).where(points.lambda_nawb.notna(), points.model)
    saved = names[points.chosen].iloc[0]
    cells = pd.DataFrame(
        {
            "accuracy": points.accuracy.map(format_percent),
            "gap left": points.net_gap_left.map(format_ratio)
            .where(points.reference_gap_is_clear, NO_CLEAR_GAP)
            .where(points.rate_held, "approval rate missed"),
            "worst": points.worst_nawb_ratio.map(format_ratio),
        }
    ).set_axis(names.mask(names == saved, f"{saved} (saved)").to_numpy())
    curves = points.model.where(points.model.isin(CURVES), "trained").to_numpy()
    table = pd.concat({kind: cells[curves == kind] for kind in dict.fromkeys(curves)}, axis=1)
    return table.fillna("").rename_axis(columns=[None, "lambda_nawb"])


def describe_curves(frontier: pd.DataFrame, attributes: list[str], is_blind: bool) -> list[str]:
    """``is_blind`` says that the trained models do not read the sensitive ``attributes``."""
    points = select_points(frontier).query("lambda_nawb > 0 and rate_held")
    points = points[points.reference_gap_is_clear & points.net_gap_left.notna()]
    names, sentences = format_values(attributes, 4), []
    subjects = {
        "trained": f"Without {names} as inputs, training" if is_blind else "Training",
        "group_aware": f"With {names} as inputs (group_aware), it",
        "fnr_penalty": "Equalising false negative rates instead (fnr_penalty)",
    }
    for kind, curve in points.groupby("model", sort=False) if len(points) > 1 else ():
        left, weights = curve.net_gap_left.to_numpy(), curve.lambda_nawb.to_numpy()
        # The least weight that does about as well as any; or else the one that does most harm.
        index = int(np.argmax(left <= left.min() + NEGLIGIBLE_GAIN))
        if curve.net_gap_left_high.min() >= 1 and left.max() > 1 + (1 - left.min()):
            index = int(left.argmax())
        sentence = f"{subjects[kind]} {_describe_point(curve.iloc[index])}."
        if kind == "trained" and NEGLIGIBLE < left.min() < 1:
            sentence = f"{subjects[kind]} can do next to nothing: no weight closes more than "
            sentence += f"{1 - left.min():.0%} of the gap."
        elif kind == "trained" and index < len(left) - 1 and left[index] < 1:
            sentence += f" A weight above {weights[index]:g} closes no more."
        if kind == "group_aware":
            sentence += " Some laws forbid such inputs; check before you set use_sensitive=true."
        sentences.append(sentence)
    return sentences


def _describe_point(point: Any) -> str:
    change, lost = point.net_gap_left - 1, -100 * point.accuracy_change
    effect = f"widens the gap by {change:.0%}" if change > 0 else f"closes {-change:.0%} of the gap"
    text = f"{effect} at lambda_nawb={point.lambda_nawb:g}"
    if not (point.net_gap_left_high < 1 or point.net_gap_left_low > 1):
        return f"{text}, which is within noise"
    return f"{text}, for {lost:.1f} points of accuracy" if change < 0 and lost >= 0.05 else text
