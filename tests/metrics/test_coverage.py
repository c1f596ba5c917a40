"""Intervals cover the truth as often as they say, with and without repeated people."""

import numpy as np
import pandas as pd
import pytest

import fairtrain
from fairtrain.data.groups import Attribute
from fairtrain.metrics.classification import Cohort
from fairtrain.metrics.outcomes import Distances, Outcomes


def measure_groups(seed, person_count, copies, sample_distances):
    """Of two groups that are the same: three in five are desired, and a fifth of those rejected."""
    rng = np.random.default_rng(seed)
    people = np.arange(person_count).repeat(copies)
    desired, rejected = (rng.random((2, person_count)) < [[0.6], [0.2]])[:, people]
    distances = sample_distances(rng, person_count)[people][desired & rejected]
    attribute = Attribute("s", ("a", "b"), people % 2)
    cohort = Cohort(desired, [attribute], seed, 400, people=people if copies > 1 else None)
    outcomes = Outcomes(~rejected, distances={"m": Distances(distances, distances > 0)})
    return cohort.measure(outcomes, 1).table()


@pytest.mark.parametrize(
    ("copies", "sample_distances"),
    [
        (1, lambda rng, n: rng.exponential(size=n)),
        (1, lambda rng, n: rng.lognormal(-0.32, 0.8, n)),
        (12, lambda rng, n: rng.exponential(size=n)),
    ],
    ids=["exponential", "log-normal", "repeated people"],
)
def test_a_groups_nawb_is_covered_at_300_people(copies, sample_distances):
    table = pd.concat(measure_groups(seed, 300, copies, sample_distances) for seed in range(300))
    groups, gaps = (table[table.metric == metric] for metric in ("nawb", "nawb_gap"))
    coverage = ((groups.ci_low <= 0.2) & (groups.ci_high >= 0.2)).mean()
    # 0.95, give or take three standard errors of 600 intervals. Rows taken as people cover 0.4.
    assert 0.923 <= coverage <= 0.977 and (gaps.ci_low > 0).mean() <= 0.06


@pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")
def test_copies_of_a_person_do_not_narrow_an_audits_intervals():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"pay": rng.normal(size=200), "sex": np.arange(200) % 2})
    y, widths = (X.pay > rng.logistic(size=200)) * 1, []
    for rows in (X.index, X.index.repeat(12)):
        groups = fairtrain.audit(
            lambda table: table.pay > 0, X.loc[rows].assign(id=rows), y.loc[rows], person="id",
            X_train=X.assign(id=X.index), y_train=y, sensitive=["sex"], desired=1, methods=["nn"],
        ).by_group  # fmt: skip
        widths.append(groups.nawb_high - groups.nawb_low)
    np.testing.assert_allclose(*widths, rtol=0.15)
