"""Files that release 0.2 wrote. Never regenerate these fixtures."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import fairtrain

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    "name",
    ["model-v2.safetensors", "model-v2-incumbent.safetensors", "run-v2"],
    ids=["blanks, derived column and ACF", "trained from an incumbent", "run directory"],
)
def test_model_keeps_its_scores_and_cost(name):
    model = fairtrain.load(FIXTURES / name)
    expected = pd.read_csv(FIXTURES / f"{Path(name).stem}-decisions.csv")
    np.testing.assert_array_equal(model.predict(expected), expected.prediction)
    np.testing.assert_allclose(model.predict_proba(expected)[:, 1], expected.score, atol=1e-9)
    assert model.cost == "percentile"
    distances = model.counterfactuals(expected).cf_distance
    assert distances.index.equals(expected.cf_distance.dropna().index)
    assert distances.mean() == pytest.approx(expected.cf_distance.mean(), rel=0.02)


def test_arguments_are_migrated_so_that_a_clone_trains():
    model = fairtrain.load(FIXTURES / "model-v2.safetensors")  # it had penalty={"anchor": 4}
    rows = pd.read_csv(FIXTURES / "model-v2-decisions.csv")
    refitted = (
        clone(model)
        .set_params(epochs=1, lambda_nawb=0)
        .fit(rows[list(model.feature_names_in_)], rows.prediction)
    )
    assert refitted.model_.cost.name == "percentile" and refitted.penalty == {}


def test_run_directory_is_audited_with_its_recorded_figures(cli):
    run_directory = FIXTURES / "run-v2"
    assert "percentile cost" in cli("audit", run_directory, "--methods", "nn", "-o", "audit")
    recorded = pd.read_csv(run_directory / "metrics.csv").query("split == 'test'")
    recorded = recorded[recorded.lambda_nawb == fairtrain.load(run_directory).lambda_nawb_]
    keys = ["method", "attribute", "group", "metric"]
    both = recorded.merge(pd.read_csv("audit/metrics.csv"), on=keys)
    assert {"accuracy", "fnr", "nawb", "nawb_gap"} <= set(both.metric)
    np.testing.assert_allclose(both.value_y, both.value_x, atol=1e-6)


def test_run_directory_is_compared(cli):
    printed = cli("compare", FIXTURES / "run-v2")
    assert "lambda=0.5" in printed and "lambda=1" in printed
