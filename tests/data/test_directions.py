import numpy as np
import pandas as pd
import pytest

from fairtrain import FairtrainWarning
from fairtrain.data.dataset import LabelledTable
from fairtrain.data.declaration import Declaration


def directions(X, y, split=None, monotone=True, **declared):
    declaration = Declaration.from_mapping({"desired": True, **declared})
    dataset = LabelledTable.build(X, pd.Series(y), declaration, split=split, monotone=monotone)
    return {feature.name: feature.direction for feature in dataset.schema.features}


def table(seed, n=3000):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.lognormal(10, 1, n),
            "offences": rng.poisson(0.3, n),
            "grade": rng.choice(["low", "mid", "high"], n),
            "in_default": rng.choice(["no", "yes"], n, p=[0.8, 0.2]),
            "day": rng.integers(1, 29, n),
            "job": rng.choice(list("abc"), n),
        }
    )
    merit = np.log(X.income) - 10 - X.offences + (X.grade == "high") - (X.in_default == "yes")
    return X, merit > rng.logistic(size=n), rng


@pytest.mark.filterwarnings("error::fairtrain.FairtrainWarning")
@pytest.mark.parametrize("seed", range(3))
def test_the_directions_that_made_the_labels_are_found(seed):
    X, y, _ = table(seed)
    assert directions(X, y, ordinal={"grade": ["low", "mid", "high"]}) == {
        "income": "higher",
        "offences": "lower",
        "grade": "higher",
        "in_default": "lower",
        "day": "unclear",
        "job": "either",
    }


@pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")
def test_noise_rarely_gets_a_direction():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1000, 300))).rename(columns=str)
    found = pd.Series(directions(X, rng.random(1000) < 0.4))
    assert (found != "unclear").mean() < 0.07


def test_a_u_shape_is_dropped_and_named():
    X, _, rng = table(0)
    y = np.abs(X.day - 12) / 4 - 2 > rng.logistic(size=len(X))
    with pytest.warns(FairtrainWarning, match="contradict a single direction for 'day', so"):
        assert directions(X, y)["day"] == "unclear"


def test_a_direction_that_turns_once_the_others_are_equal_is_dropped():
    """Larger debts go with better outcomes only because the rich borrow more."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.normal(size=3000)})
    X["debt"] = X.income + 0.6 * rng.normal(size=3000)
    y = 3 * X.income - 1.5 * X.debt > rng.logistic(size=3000)
    assert X.debt.corr(y) > 0.2
    with pytest.warns(FairtrainWarning, match="contradict a single direction for 'debt'"):
        assert directions(X, y) == {"income": "higher", "debt": "unclear"}


def test_what_is_declared_stands_and_monotone_false_infers_nothing():
    X, y, _ = table(0)
    declared = {"lower_is_better": ["income"], "either_way": ["offences"]}
    found = directions(X, y, **declared)
    assert (found["income"], found["offences"], found["in_default"]) == ("lower", "either", "lower")
    assert set(directions(X, y, monotone=False).values()) == {"either"}
    assert directions(X, y, monotone=False, **declared)["income"] == "lower"


def test_only_training_rows_decide():
    X, y, _ = table(0)
    rows = {"train": np.arange(800), "test": np.arange(800, len(X))}
    lying = y.where(X.index < 800, ~y)
    assert directions(X, lying, split=lambda strata: rows)["income"] == "higher"
