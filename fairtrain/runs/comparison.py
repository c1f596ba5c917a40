"""One comparison of any finished runs."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairtrain.data.tables import write_table
from fairtrain.errors import FairtrainError
from fairtrain.files import write_text
from fairtrain.metrics.choice import find_pareto_front
from fairtrain.metrics.gain import discount_by_resistance
from fairtrain.migration import migrate_run_config
from fairtrain.report import comparison, figures, frontier, pages, text
from fairtrain.report.numbers import format_number
from fairtrain.report.tables import KIND_ORDER
from fairtrain.runs.config import KINDS, flatten_config, read_yaml
from fairtrain.runs.directory import RECORD, read_record
from fairtrain.runs.pooling import NO_STRENGTH, Run, pool_runs

FILES = tuple(f"comparison.{kind}" for kind in ("html", "csv", "md", "tex", "png", "pdf", "svg"))
# What a gap depends on, besides the model and the rows.
BASIS = ("methods", "use_sensitive", "cost", "cost_weights", "monotone")
NOT_A_VARIANT = (
    "lambda_nawb",
    "seed",
    "n_splits",
    "frontier",
    "logger",
    *(f"dataset.{k}" for k in KINDS[:-1]),
)
POOLED = (
    "Runs that differ only in seed are pooled: figures are means over their splits, and ratios are "
    "of those means. The intervals allow for the test rows that splits share."
)
MIXED_BASES = (
    "Runs on one dataset differ in rows, features, methods or costs, "
    "so their gaps differ by that too."
)


def find_runs(places: Sequence[Path]) -> tuple[list[Run], list[Path]]:
    """The finished runs in or under ``places``, and the directories of the unfinished ones."""
    runs, unfinished = [], []
    for place in places:
        if not place.is_dir():
            raise FairtrainError(f"There is no directory {place}.")
        if not any(place.rglob(RECORD)):
            raise FairtrainError(
                f"There is no finished run in {place}: compare reads the directories that train "
                "writes. To compare with another model, use fairtrain audit --baseline."
            )
    directories = {
        file.parent.resolve(): file.parent for p in places for file in sorted(p.rglob(RECORD))
    }
    for directory in directories.values():
        if (record := read_record(directory)) and record["finished"]:
            config = migrate_run_config(
                read_yaml(directory / "config.yaml"), record["fairtrain_format"]
            )
            settings = {
                key: value
                for key, value in flatten_config(config).items()
                if not key.startswith("trainer.")
            }
            runs.append(Run(directory, record, settings))
        else:
            unfinished.append(directory)
    return runs, unfinished


def compare(places: Sequence[Path], output: Path, notes: Sequence[str] = ()) -> str:
    """Write the comparison into ``output``, and return it as text."""
    runs, unfinished = find_runs(places)
    if not runs:
        raise FairtrainError(f"There is no finished run in {', '.join(map(str, places))}.")
    notes = [*notes, *(f"Left out, as it is unfinished: {directory}" for directory in unfinished)]
    families = _group_by_configuration(runs)
    for first, *others in families:
        if notice := first.record["notice"]:
            notes.append(f"{first.directory}{' and its other splits' * bool(others)}: {notice}")
        if others and first.record.get("verdict"):
            counts = Counter(run.record["verdict"] for run in (first, *others))
            verdicts = ", ".join(f"{verdict} in {count}" for verdict, count in counts.items())
            where = f"{first.record['dataset']} {_describe_variant(first, runs)}".strip()
            notes.append(f"The splits' own verdicts, for {where}: {verdicts}.")
    results = pd.concat(
        [_tabulate_results(own, _describe_variant(own[0], runs)) for own in families]
    )
    points, regressions = (
        results[results.task == task] for task in ("classification", "regression")
    )
    notes += [POOLED] * (len(families) < len(runs))
    sections, drawn = {}, None
    if len(points):
        points = _add_joint_front(points.reset_index(drop=True))
        if (points.groupby("dataset").basis.nunique() > 1).any():
            notes.append(MIXED_BASES)
        drawn, sections = (
            frontier.draw_comparison_frontier(points),
            dict(comparison.build_sections(points)),
        )
        figures.save_png(drawn.figure, output / "comparison.png")
        for kind in ("pdf", "svg"):
            figures.save_vector(drawn.figure, output / f"comparison.{kind}")
    if len(regressions):
        table = regressions.set_index(["dataset", "variant", "model"]).select_dtypes("number")
        sections["Regression"] = table.dropna(axis=1, how="all").map(format_number)
    stored = pd.concat([points, regressions]).drop(columns="basis").replace("", None)
    write_table(stored, output / "comparison.csv")
    write_text(output / "comparison.md", comparison.as_markdown(sections, notes))
    write_text(output / "comparison.tex", comparison.as_latex(sections, notes))
    pages.write_comparison(sections, drawn, notes, output / "comparison.html")
    shown = (f"{title}\n{text.as_text(table)}" for title, table in sections.items())
    return "\n\n".join([*shown, *notes])


def _group_by_configuration(runs: Sequence[Run]) -> list[list[Run]]:
    """The runs that differ only in seed. A seed that comes again starts another family."""
    families: dict[tuple[str, int], list[Run]] = {}
    seen: Counter[tuple[str, int]] = Counter()
    for run in sorted(runs, key=lambda run: run.settings["seed"]):
        record, others = run.record, run.settings | {"seed": None}
        table = record.get("table_fingerprint", sum(record["rows"].values()))
        alike = repr((sorted(others.items()), record["fairtrain_format"], table))
        families.setdefault((alike, seen[alike, run.settings["seed"]]), []).append(run)
        seen[alike, run.settings["seed"]] += 1
    return list(families.values())


def _describe_variant(run: Run, runs: list[Run]) -> str:
    """The settings in which a run differs from others on its dataset."""
    peers = [p for p in runs if all(p.record[k] == run.record[k] for k in ("dataset", "task"))]
    differing = (
        (k, v)
        for k, v in run.settings.items()
        if v is not None
        and k not in NOT_A_VARIANT
        and any(p.settings.get(k, v) != v for p in peers)
    )
    return " ".join(
        f"{key}={Path(str(v)).name if key.endswith(('path', 'incumbent')) else v}"
        for key, v in differing
    )


def _tabulate_results(family: Sequence[Run], variant: str) -> pd.DataFrame:
    first = family[0]
    if first.record["task"] == "classification":
        rows = pool_runs(family)
    else:
        metrics = pd.concat(run.metrics for run in family).query("split == 'test' and group == ''")
        names = (metrics.metric + " " + metrics.attribute).str.strip().to_numpy()
        model = np.where(metrics.lambda_nawb == NO_STRENGTH, "plain", "trained")
        rows = metrics.value.groupby([model, names]).mean().unstack().reset_index(names="model")
        rows["n_splits"] = len(family)
    leading = {
        "run": "; ".join(str(run.directory) for run in family),
        "dataset": first.record["dataset"],
        "variant": variant,
        "task": first.record["task"],
    }
    rows_used = [run.record["data_fingerprint"] for run in family]
    basis = (rows_used, *(first.settings.get(key) for key in BASIS))
    return rows.assign(**leading, basis=repr(basis))[[*leading, *rows, "basis"]]


def _add_joint_front(points: pd.DataFrame) -> pd.DataFrame:
    """The front over all runs that share a basis. References that repeat are kept once."""
    flags = dict.fromkeys(["chosen", "requested", "rate_held", "reference_gap_is_clear"], bool)
    points = points.astype(flags).assign(place=points.model.map(KIND_ORDER))
    order = ["dataset", "variant", "place", "lambda_nawb", "nth"]
    points = points.sort_values([*order, "requested", "chosen"], na_position="first", kind="stable")
    points = points.drop_duplicates([*order, "basis", "split", "method"], keep="last")
    candidates = pd.MultiIndex.from_frame(points[["variant", "basis", "lambda_nawb"]])
    judged = points.set_axis(candidates).query(
        "split == 'val' and method == '' and model == 'trained' and rate_held"
    )
    # Format 1 has no resistance, and shares a basis only with runs in its own set-up.
    judged = judged.assign(gap=discount_by_resistance(judged.gap, judged.resistance.fillna(1)))
    front = [
        candidate
        for _, rows in judged.groupby(level="basis")
        for candidate in rows.index[
            find_pareto_front(rows.accuracy.to_numpy(), rows.gap.to_numpy())
        ]
    ]
    return points.assign(pareto=candidates.isin(front) & points.requested).drop(
        columns=["place", "nth"]
    )
