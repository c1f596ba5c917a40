"""What a finished run adds to TensorBoard: each curve's last point, the frontier and HParams."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.image import imread
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from fairtrain.runs.results import RunResults
from fairtrain.training import curves, logged_metrics

FRONTIER_METRICS = ("accuracy", "gap", "gap_left", "resistance", "net_gap_left", "worst_nawb")


def finish_curves(results: RunResults, directory: Path) -> None:
    """With the validation figures of ``metrics.csv``."""
    training, evaluator = results.training, results.evaluators["val"]
    for entry in results.entries:
        if entry.kind == "incumbent" or not entry.requested:
            continue
        strength, own = None if entry.kind == "plain" else entry.strength, entry.measured["val"]
        references = own if strength is None else results.reference.measured["val"]
        for seed, *pair in zip(training.settings.seeds, own, references, strict=True):
            writer = curves.create_writer(directory, strength, seed)
            last = logged_metrics.tag_metrics(pair[0], pair[1], evaluator, "val")
            curves.add_points(writer, last, training.epochs[strength, seed])
            if entry is results.reference and seed == training.settings.seed:
                writer.add_summary(
                    curves.build_shared_charts(evaluator.attributes, evaluator.methods)
                )
            writer.close()


def write_frontier(points: pd.DataFrame, settings: Mapping[str, Any], directory: Path) -> None:
    """The picture, and a row of HParams for each strength."""
    with SummaryWriter(str(directory / "tensorboard" / "frontier")) as writer:
        picture = (255 * imread(directory / "frontier.png")[..., :3]).astype(np.uint8)
        writer.add_image("frontier", picture, dataformats="HWC")
    overall = points[(points.method == "") & points.lambda_nawb.notna()]
    for (kind, strength), rows in overall.groupby(["model", "lambda_nawb"]):
        metrics = {
            f"frontier/{row.split}_{name}": getattr(row, name)
            for row in rows.itertuples()
            for name in FRONTIER_METRICS
        }
        flags = {name: bool(rows[name].iloc[0]) for name in ("pareto", "chosen", "requested")}
        write_hparams(
            {**settings, "model": kind, "lambda_nawb": strength, **flags}, metrics, directory
        )


def write_hparams(
    settings: Mapping[str, Any], metrics: Mapping[str, float], directory: Path
) -> None:
    shown = {
        key: value if isinstance(value, bool | int | float) else _format_text(value)
        for key, value in settings.items()
    }
    kind, name = settings.get("model", "trained"), f"lambda={settings['lambda_nawb']:g}"
    directory = directory / "tensorboard" / "frontier" / ("" if kind == "trained" else kind) / name
    with SummaryWriter(str(directory)) as writer:
        # Without the first summary, which lists the columns, TensorBoard takes them from all runs.
        for summary in hparams(shown, dict(metrics))[1:]:
            writer.file_writer.add_summary(summary)
        for tag, value in metrics.items():
            writer.add_scalar(tag, value)


def _format_text(value: Any) -> str:
    return "null" if value is None else str(value)
