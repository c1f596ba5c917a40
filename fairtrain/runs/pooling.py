"""The candidates of runs that differ only in seed, as one frontier."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairtrain.data.groups import JOINER
from fairtrain.data.tables import read_table
from fairtrain.metrics.alternative import Estimate
from fairtrain.metrics.bootstrap import suppress_nan_warnings
from fairtrain.metrics.gain import average_over_methods, compute_ratio
from fairtrain.metrics.pooling import Splits

LABELS = ["split", "method", "attribute", "group", "metric"]
NUMBERS = ["lambda_nawb", "value", "ci_low", "ci_high"]
CANDIDATE = ["model", "lambda_nawb", "nth"]
MEANS = ("approval_rate", "accuracy", "accuracy_change", "gap")
RATIOS = ("gap_left", "resistance", "net_gap_left")
ENDS = ("", "_low", "_high")
NO_STRENGTH = -1.0  # as a key, in place of the blank that only trained models lack


@dataclass(frozen=True)
class Run:
    directory: Path
    record: dict[str, Any]
    settings: dict[str, Any]

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """Format 1 could be compared without this file, and then has no figure from it."""
        table = pd.DataFrame(columns=[*LABELS, *NUMBERS])
        if (file := self.directory / "metrics.csv").exists() or self.record["fairtrain_format"] > 1:
            table = read_table(file, expect=LABELS, text=LABELS)
        table = table.fillna(dict.fromkeys(LABELS, "") | {"lambda_nawb": NO_STRENGTH})
        return table.astype(dict.fromkeys(NUMBERS, float))

    @cached_property
    def attributes(self) -> list[str]:
        """As ``metrics.csv`` spells them, without their intersection."""
        names = [name for name in self.metrics.attribute.unique() if name]
        is_joint = len(names) > 2 and names[-1].count(JOINER) >= len(names) - 2
        return names[: len(names) - is_joint]

    @cached_property
    def frontier(self) -> pd.DataFrame:
        """With each candidate's other figures from ``metrics.csv``, as means over its seeds."""
        rows = pd.read_csv(self.directory / "frontier.csv")
        rows = rows.fillna({"method": "", "lambda_nawb": NO_STRENGTH})
        rows["rate_held"] = rows.get("rate_held", True)  # format 1 need not have these
        rows["requested"] = rows.get("requested", rows.model != "control")
        rows = rows.assign(**{n + end: np.nan for n in RATIOS for end in ENDS if n not in rows})
        rows = _rebase_on_plain(rows)
        rows["nth"] = rows.groupby(["model", "lambda_nawb", "split", "method"]).cumcount()
        own = self.metrics[(self.metrics.group == "") & (self.metrics.split != "train")]
        singly, keys = own[own.attribute.isin(self.attributes)], ["lambda_nawb", "split"]
        more = {
            "auc": own[own.metric == "auc"].groupby(keys).value.mean(),
            "fnr_gap": singly[singly.metric == "fnr_gap"].groupby(keys).value.mean(),
        }
        for name, values in more.items():
            if name not in rows:  # as in format 1
                found = values.reindex(pd.MultiIndex.from_frame(rows[keys])).to_numpy()
                rows[name] = np.where(rows.requested, found, np.nan)
        for name, gaps in singly[singly.metric == "nawb_gap"].groupby("attribute", sort=False):
            gaps = pd.concat([gaps, gaps.assign(method="")]).groupby([*keys, "method"]).value.mean()
            found = gaps.reindex(pd.MultiIndex.from_frame(rows[[*keys, "method"]])).to_numpy()
            rows[f"gap_by_{name}"] = np.where(rows.requested, found, np.nan)
        return rows

    @cached_property
    def baseline(self) -> pd.DataFrame:
        """The frontier's rows of the model that its ratios are of."""
        rows = self.frontier
        in_use = rows[(rows.model == "incumbent") & rows.gap.notna()]
        options = (in_use, rows[rows.model == "plain"], rows[rows.lambda_nawb == 0])
        return next(option for option in options if len(option))


def _rebase_on_plain(rows: pd.DataFrame) -> pd.DataFrame:
    """Before format 3, a run with ACF or reweighting had ratios to its own reference."""
    keys = ["split", "method"]
    if (plain := rows[rows.model == "plain"]).empty:
        return rows
    plain = plain.set_index(keys).reindex(pd.MultiIndex.from_frame(rows[keys]))
    for end in ENDS:
        rows[f"accuracy_change{end}"] -= plain.accuracy_change.to_numpy()
        for name in RATIOS:
            rows[name + end] /= plain[name].to_numpy()
    return rows


def pool_runs(runs: Sequence[Run]) -> pd.DataFrame:
    """Means over the runs, and ratios of those means. A single run keeps its own intervals."""
    sizes, settings = runs[0].record["rows"], runs[0].settings
    same_rows = settings.get("dataset.test_path") or settings.get("dataset.split_by_date")
    same_rows = same_rows or settings["n_folds"] > 1
    splits = Splits(len(runs), 1.0 if same_rows else sizes["test"] / sum(sizes.values()))
    rows = pd.concat([run.frontier for run in runs], keys=range(len(runs)), names=["run"])
    rows, records = rows.reset_index("run"), []
    if len(runs) > 1 and rows.lambda_nawb[rows.requested & (rows.lambda_nawb > 0)].nunique() > 1:
        as_chosen = rows[rows.chosen].assign(model="chosen", lambda_nawb=NO_STRENGTH, chosen=False)
        rows = pd.concat([rows, as_chosen])
    for split, in_split in rows.groupby("split", sort=False):
        before = pd.concat(run.baseline[run.baseline.split == split] for run in runs)
        methods = list(before.method.unique())
        clear = {m: _find_clear_gaps(runs, splits, str(split), m) for m in methods}
        for keys, own in in_split.groupby(CANDIDATE, sort=False):
            for method in methods:
                record = dict(zip(CANDIDATE, keys, strict=True), split=split, method=method)
                record |= _pool_figures(splits, own, before, method)
                record["reference_gap_is_clear"] = any(clear[method].values()) or not clear[method]
                records.append(record | {f"is_clear_by_{n}": v for n, v in clear[method].items()})
    table = pd.DataFrame(records).assign(n_splits=len(runs))
    return table.replace({"lambda_nawb": {NO_STRENGTH: np.nan}})


@suppress_nan_warnings()
def _pool_figures(
    splits: Splits, own: pd.DataFrame, before: pd.DataFrame, method: str
) -> dict[str, Any]:
    """``own`` and ``before`` have a row for each run and method, in the same order."""
    rows = own[own.method == method]

    def estimate(name: str, figure: Any, values: np.ndarray) -> Estimate:
        low, high = (rows[name + end].to_numpy() for end in ENDS[1:])
        if splits.count > 1:
            return splits.estimate(figure, values, high - low)
        value = float(figure(values[0]))  # format 1 stored a mean of ratios, which can differ
        return Estimate(value, min(low[0], value), max(high[0], value))

    used = [
        table[table.method == method if method else table.method != ""] for table in (own, before)
    ]
    parts = [used[0].gap, used[1].gap, used[0].resistance]
    by_method = np.stack([part.to_numpy().reshape(splits.count, -1) for part in parts], 1)
    found = {name: estimate(name, float, rows[name].to_numpy()) for name in MEANS}
    found |= {name: estimate(name, partial(_compute_gain, name), by_method) for name in RATIOS}
    record: dict[str, Any] = {}
    for name, (value, low, high) in found.items():
        low = low if name == "accuracy_change" else np.maximum(low, 0)
        record |= {name: value, f"{name}_low": low, f"{name}_high": high}
    record |= rows.reindex(columns=["auc", "bad_rate", "fnr_gap"]).mean(skipna=False).to_dict()
    for name in rows.filter(regex="^gap_by_"):
        after, reference = (t[name][t.method == method].mean() for t in (own, before))
        record |= {
            name: after,
            name.replace("gap", "gap_left", 1): float(compute_ratio(after, reference)),
        }
    return record | {flag: rows[flag].all() for flag in ("rate_held", "requested", "chosen")}


def _compute_gain(name: str, means: np.ndarray) -> float:
    return float(average_over_methods(*means)[name])


def _find_clear_gaps(
    runs: Sequence[Run], splits: Splits, split: str, method: str
) -> dict[str, bool]:
    """By attribute: whether the baseline's groups differ beyond noise."""
    rows = pd.concat(
        run.metrics[
            (run.metrics.metric == "nawb")
            & (run.metrics.split == split)
            & (run.metrics.lambda_nawb == run.baseline.lambda_nawb.iloc[0])
        ].assign(run=number)
        for number, run in enumerate(runs)
    )
    rows = rows[rows.method == method] if method else rows
    means = rows.assign(width=rows.ci_high - rows.ci_low).groupby(["attribute", "run", "group"])
    means = means[["value", "width"]].mean()
    return {
        name: splits.groups_differ(*(means[c].loc[name].unstack().to_numpy() for c in means))
        for name in runs[0].attributes
    }
