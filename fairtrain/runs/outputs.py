"""What a finished training writes into its directory."""

from pathlib import Path

import pandas as pd

from fairtrain.data.tables import write_table
from fairtrain.deploy.storage import FILE_NAME, save_model
from fairtrain.runs import tensorboard
from fairtrain.runs.config import Config, flatten_config, to_yaml
from fairtrain.runs.results import RunResults
from fairtrain.runs.review import Review


def write_results(
    results: RunResults, directory: Path, config: Config, warnings: list[str]
) -> Review:
    training, name = results.training, config["dataset"]["name"]
    fixes_test_rows = any(config["dataset"].get(key) for key in ("split_by_date", "test_path"))
    review = Review.of(results, name, warnings, config["n_folds"] == 1 and not fixes_test_rows)
    varied = flatten_config(config) | {"dataset": name}
    save_model(training.candidates.model, directory / "model" / FILE_NAME)
    write_table(
        pd.concat(fold.predictions() for fold in results.folds), directory / "predictions.csv"
    )
    review.write(directory, to_yaml(config))
    if review.frontier is not None:
        write_table(
            pd.concat(fold.counterfactuals() for fold in results.folds),
            directory / "counterfactuals.csv",
        )
        tensorboard.write_frontier(review.frontier, varied, directory)
    else:
        errors = {
            f"frontier/{split}_{metric}": measured[0].draws["", "", metric][0]
            for split, measured in results.saved.measured.items()
            for metric in ("rmse", "mae")
        }
        tensorboard.write_hparams(varied, errors, directory)
    tensorboard.finish_curves(results, directory)
    return review
