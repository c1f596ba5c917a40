"""The costs against their formulas, under every search."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import fairtrain
from fairtrain.components import QUICK_METHODS
from fairtrain.data.distribution import Distribution, rank_table
from fairtrain.recourse.cost import Percentile, Range
from fairtrain.recourse.decision import CLEARANCE, MarginDecision
from fairtrain.recourse.finder import CounterfactualFinder
from fairtrain.recourse.space import Space
from tests.support import EDUCATION, LOANS, encode, encoder_for, generated, loans, mid_ranks

pytestmark = pytest.mark.full_fits

every_cost = pytest.mark.parametrize("cost", ["percentile", "range"])


def by_hand(cost, training, people, found, weights):
    """Each counterfactual's distance, from the definitions."""
    switch, blank = (0.5, 0.5) if cost == "percentile" else (2**0.5, 1)
    squared = 0
    for name in found.columns.drop(["cf_found", "cf_distance"]):
        seen, old, new = (
            table[name].map(EDUCATION.index) if name == "education" else table[name]
            for table in (training, people, found)
        )
        if name == "job":
            move = switch * (old != new)
        elif cost == "percentile":
            move = mid_ranks(seen, new) - mid_ranks(seen, old)
        else:
            move = (new - old) / (seen.max() - seen.min())
        assert not (new.isna() & old.notna()).any()
        squared += (weights.get(name, 1) * np.where(old.isna(), blank * new.notna(), move)) ** 2
    return np.sqrt(squared)


@every_cost
@pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")
@pytest.mark.parametrize("seed", range(3))
def test_every_search_gives_a_legal_row_at_the_formulas_distance(cost, seed):
    X, y, columns = generated(seed)
    weights = {"x0": 0.5, "u": 2, "job": 0.4}
    loss = fairtrain.NAWBLoss(X, y, **columns, searches=["gradient"])
    torch.manual_seed(seed)
    network = torch.nn.Sequential(
        torch.nn.Linear(loss.n_inputs, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1)
    )
    network[2].weight.data *= 30
    network[2].bias.data -= network(loss.inputs).median().detach()
    result = fairtrain.audit(
        network, X[:300], y[:300], X_train=X, y_train=y, **columns,
        encoder=loss.encoder, cost=cost, cost_weights=weights,
    )  # fmt: skip
    assert result.counterfactuals.index.unique("method").tolist() == list(QUICK_METHODS)
    for method in QUICK_METHODS:
        found = result.counterfactuals.loc[method].query("cf_found")
        people = X.loc[found.index]
        assert len(found) > 20 and (loss.score(network, found) > 0).all()
        np.testing.assert_allclose(
            found.cf_distance, by_hand(cost, X, people, found, weights), atol=2e-5
        )
        for sign, role in ((1, "higher_is_better"), (-1, "lower_is_better")):
            names = [name for name in columns[role] if name != "education"]
            assert not (sign * (found[names] - people[names]) < 0).any(axis=None)


@pytest.mark.parametrize("method", ["nn", "mo"])
@pytest.mark.parametrize("transform", [np.log, lambda x: x**3, lambda x: 1 - 1 / x])
def test_percentile_distances_survive_any_increasing_transform(method, transform):
    X, y = loans(700)
    cut = X.income.median() + 0.5

    def distances(change):
        table = X.assign(income=change(X.income / 10_000))
        return fairtrain.audit(
            lambda rows: (rows.income > change(cut / 10_000)) & (rows.debt < 0.4),
            table, y, X_train=table, y_train=y, sensitive=["sex"], desired="repaid",
            methods=[method], cost="percentile",
        ).counterfactuals.cf_distance  # fmt: skip

    plain = distances(lambda income: income)
    assert len(plain) > 100 and plain.nunique() > 50
    np.testing.assert_allclose(distances(transform), plain, atol=2e-5)


@pytest.mark.parametrize("seed", range(4))
def test_a_stored_rank_table_is_close_and_lists_nobodys_own_value(seed):
    rng = np.random.default_rng(seed)
    n = [400, 20_000][seed % 2]
    column = rng.lognormal(size=n) * (rng.random(n) < [1, 0.3][seed // 2])
    knots, ranks = rank_table(Distribution.of(column), fewest_rows=5)
    assert not set(knots[1:-1]) & set(column) and len(knots) <= 520
    error = np.abs(np.interp(column, knots, ranks) - (stats.rankdata(column) - 0.5) / n)
    assert np.sort(error)[-6] < max(5 / n, 1 / 512)  # all but the five beside the many zeros


def whole_numbers(seed):
    """A table small enough to enumerate, with long tails, ties, blanks and a category."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "a": rng.geometric(0.25, 500).clip(max=20),
            "b": (rng.random(500) < 0.4) * rng.integers(1, 12, 500),
            "c": pd.Series(rng.binomial(8, 0.5, 500)).mask(rng.random(500) < 0.2),
            "d": rng.integers(2, size=500),
            "e": rng.choice(list("xyz"), 500),
        }
    )


@pytest.mark.parametrize("cost", [Percentile, Range])
@pytest.mark.parametrize("seed", range(4))
def test_gradient_and_spheres_are_within_5_percent_of_enumeration(cost, seed):
    table = whole_numbers(seed)
    encoder = encoder_for(table, higher_is_better=["a"], lower_is_better=["b"])
    space, rows = Space(encoder, cost().weighted({"a": 1.5})), encode(encoder, table)
    random = torch.Generator().manual_seed(seed)
    first, second = (torch.randn(size, generator=random) for size in ((encoder.width, 16), (16,)))
    first[:2] *= 3

    def raw(points):
        return ((points - rows.mean(0)) @ first).relu() @ second + points[..., :2] @ torch.tensor(
            [8.0, -8]
        )

    cut = raw(rows).quantile(0.6)
    people = table[(raw(rows) < cut).numpy()][:80]
    ranges = [range(int(table[name].min()), int(table[name].max()) + 1) for name in "abcd"]
    ranges[2] = [np.nan, *ranges[2]]
    grid = pd.DataFrame(itertools.product(*ranges, "xyz"), columns=table.columns)
    grid = grid[(raw(encode(encoder, grid)) - cut > CLEARANCE).numpy()]
    exact = []
    for _, person in people.iterrows():
        legal = grid[(grid.a >= person.a) & (grid.b <= person.b)]
        legal = legal if np.isnan(person.c) else legal.dropna()
        pair = (
            part.rename(columns={"e": "job"})
            for part in (
                table,
                people.loc[[person.name] * len(legal)].set_axis(legal.index),
                legal.assign(cf_found=1, cf_distance=0),
            )
        )
        exact.append(by_hand(cost.name, *pair, {"a": 1.5}).min(initial=np.inf))
    exact, finder = (
        np.array(exact),
        CounterfactualFinder(space, MarginDecision(lambda x: raw(x) - cut)),
    )
    for method in ("gradient", "spheres"):
        result = finder.find(method, encode(encoder, people))
        np.testing.assert_array_equal(result.found, np.isfinite(exact))
        found = result.distance.numpy()[result.found]
        assert (found >= exact[result.found] - 1e-5).all()
        assert found.mean() <= 1.05 * exact[result.found].mean()


@pytest.mark.parametrize("method", ["gradient", "spheres", "nn", "latent"])
def test_a_weight_steers_a_search_away_from_its_feature(lender, method):
    X, y = loans(300, seed=3)
    plain, weighted = (
        fairtrain.audit(lender, X, y, methods=[method], cost_weights=weights).counterfactuals.loc[
            method
        ]
        for weights in (None, {"income": 10})
    )
    rises = [(found.income - X.income[found.index]).mean() for found in (plain, weighted)]
    assert rises[1] < 0.7 * rises[0]


def test_a_move_beyond_the_values_seen_is_not_free():
    table = pd.DataFrame({"x": np.linspace(0, 10, 101)})
    encoder = encoder_for(table, bounds={"x": (0, 30)})
    top, beyond = encode(encoder, pd.DataFrame({"x": [10, 25]}))
    assert Space(encoder, Percentile()).distance(beyond, top) == pytest.approx(1.5, abs=0.01)


@every_cost
def test_no_recourse_is_never_cheap(cost):
    """Income may only rise, and those at the top are rejected for their age."""
    X, y = loans(400)
    X["income"] = X.income.clip(upper=X.income.median())
    X = X[["income", "age", "sex"]]
    found = fairtrain.audit(
        lambda rows: rows.age > 40, X, y, X_train=X, y_train=y, sensitive=["sex"],
        desired="repaid", fixed=["age"], increase_only=["income"], cost=cost,
    )  # fmt: skip
    assert (found.counterfactuals.income == X.income.max()).any()
    assert (found.counterfactuals.cf_distance == 1).all()
    assert found.overall.value["no_recourse_share"] == 1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"cost": "l1"}, "no cost 'l1'"),
        ({"cost_weights": {"det": 2}}, "'det'. Did you mean 'debt'"),
        ({"cost_weights": {"debt": 0}}, "cost weight of 'debt' should be greater than"),
        ({"cost_weights": {"debt": "high"}}, "cost weight of 'debt' should be a valid number"),
        ({"monotone": "maybe"}, "monotone should be a valid boolean"),
        ({"higher_is_better": ["job"]}, "'job' has a direction, but its levels have no order"),
        ({"higher_is_better": ["debt"], "either_way": ["debt"]}, "'debt' is listed under"),
        ({"lower_is_better": ["dept"]}, "'dept'. Did you mean 'debt'"),
    ],
)
def test_a_bad_cost_or_direction_is_named_everywhere(params, message):
    X, y = loans(200)
    with pytest.raises(fairtrain.FairtrainError, match=message):
        fairtrain.FairClassifier(**LOANS, **params).fit(X, y)
    with pytest.raises(fairtrain.FairtrainError, match=message):
        fairtrain.NAWBLoss(X, y, **LOANS, **params)
    with pytest.raises(fairtrain.FairtrainError, match=message):
        fairtrain.audit(lambda rows: rows.debt < 0.3, X, y, X_train=X, **LOANS, **params)
