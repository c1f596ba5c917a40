"""The searches against closed forms and brute force."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier

import fairtrain
from fairtrain.recourse.cchvae import CCHVAE
from fairtrain.recourse.cost import Percentile, Range
from fairtrain.recourse.decision import MarginDecision
from fairtrain.recourse.finder import CounterfactualFinder
from fairtrain.recourse.searches.gradient import GradientSearch
from fairtrain.recourse.space import Space
from tests.support import EDUCATION, encode, encoder_for, linear_problem, loans

pytestmark = pytest.mark.full_fits


@pytest.mark.parametrize("thorough", [True, False])
@pytest.mark.parametrize("dimensions", [1, 3, 20])
def test_gradient_matches_a_linear_models_closed_form(dimensions, thorough):
    finder, people, exact = linear_problem(dimensions, seed=dimensions)
    search = GradientSearch(thorough)
    result = finder.find(search, people)
    assert result.found.all()
    np.testing.assert_allclose(result.distance, exact, rtol=0.005, atol=2e-4)


@pytest.mark.parametrize("dimensions", [2, 5, 20, 50])
def test_spheres_comes_within_a_tenth_of_a_linear_models_optimum(dimensions):
    finder, people, exact = linear_problem(dimensions, seed=dimensions)
    result = finder.find("spheres", people)
    assert result.found.all()
    assert (result.distance >= exact - 1e-6).all()
    assert (result.distance / exact).mean() <= 1.05 and (result.distance / exact).max() <= 1.1


@pytest.mark.parametrize("cost", [Percentile(), Range()], ids=lambda cost: cost.name)
def test_gradient_is_within_5_percent_of_enumeration_on_compas(compas_run, cost):
    model = replace(fairtrain.load(compas_run).model_, cost=cost)
    X, _, _ = fairtrain.load_dataset("compas")
    rows = encode(model.encoder, X).unique(dim=0)
    people = rows[~model.predict(rows).accepted][::12]
    finder = model.finder()
    found = finder.find("gradient", people)
    exact = []
    for person in people:
        steps = finder.space.steps
        options = (
            torch.arange(round(float(x * n)) + 1) / n for x, n in zip(person, steps, strict=False)
        )
        lower = torch.cartesian_prod(*options)
        points = torch.cat([lower, person[len(steps) :].expand(len(lower), -1)], 1)
        distances = finder.space.distance(points[model.predict(points).accepted], person)
        exact.append(distances.min() if len(distances) else torch.tensor(torch.inf))
    exact = torch.stack(exact)
    assert len(people) > 50 and torch.equal(found.found, exact.isfinite())
    assert 1 - 1e-5 <= found.distance[found.found].mean() / exact[found.found].mean() <= 1.05


def test_gradient_finds_two_short_moves_that_only_count_together():
    table = pd.DataFrame(np.linspace([0, 0, 0], [1, 1, 1], 101), columns=["long", "a", "b"])
    space = Space(encoder_for(table), Range())

    def margin(points):  # at the person, only the long move has a slope
        long, a, b = points[..., :3].unbind(-1)
        return long + 8 * (a + b - 0.6).relu() - 0.6

    person = encode(space.encoder, table.head(1))
    found = CounterfactualFinder(space, MarginDecision(margin)).find("gradient", person)
    # The distance to the plane long + 8a + 8b = 5.4. The long move alone costs 0.6.
    assert found.distance.item() == pytest.approx(5.4 / 129**0.5, rel=0.01)


def test_latent_does_not_switch_a_category_where_a_small_move_is_enough():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(2000), "job": rng.choice(list("abc"), 2000)})
    space = Space(encoder_for(table), Range())
    rows = encode(space.encoder, table)

    def margin(points):  # job "c" is accepted at once, and anyone with x above a half
        return 4 * (points[..., 0] - 0.5) + 8 * points[..., 3]

    people = rows[(margin(rows) < 0) & (rows[:, 0] > 0.2)]
    finder = CounterfactualFinder(
        space, MarginDecision(margin), vae=CCHVAE.fit(space, rows, seed=0)
    )
    found = finder.find("latent", people)
    assert found.found.all() and (found.distance < 1).all()
    assert found.distance.mean() < 1.3 * (0.5 - people[:, 0]).mean()


def legal_copies(person, pool):
    """The pool under the loans table's constraints, written out by hand."""
    levels = np.maximum(pool.education.map(EDUCATION.index), EDUCATION.index(person.education))
    return pool.assign(
        age=person.age,
        sex=person.sex,
        income=pool.income.clip(lower=person.income),
        debt=pool.debt.clip(upper=person.debt),
        education=np.array(EDUCATION)[levels],
    )


@pytest.mark.parametrize("method", ["nn", "mo"])
def test_neighbours_equal_brute_force(lender, method):
    (training, labels), (X, y) = loans(), loans(150, seed=2)
    pool = training[labels == "repaid"]
    if method == "mo":
        pool = pd.concat([pool, X[lender.predict(X) == "repaid"]])
    result = fairtrain.audit(lender, X, y, methods=[method], cost="range").counterfactuals.loc[
        method
    ]
    encoder = lender.model_.encoder
    assert len(result) > 10
    for row, distance in result.cf_distance.items():
        copies = legal_copies(X.loc[row], pool)
        accepted = encoder.encode(copies[lender.predict(copies) == "repaid"])
        nearest = np.linalg.norm(accepted - encoder.encode(X.loc[[row]]), axis=1).min()
        assert distance == pytest.approx(nearest, abs=1e-5)


def test_rt_takes_the_accepted_row_that_shares_most_of_the_models_own_leaves():
    columns = ["income", "debt", "age"]
    (training, labels), (X, y) = loans(500), loans(120, seed=2)
    forest = RandomForestClassifier(15, max_depth=5, random_state=0).fit(training[columns], labels)
    result = fairtrain.audit(
        forest,
        X,
        y,
        X_train=training,
        y_train=labels,
        sensitive=["sex"],
        desired="repaid",
        methods=["rt"],
        monotone=False,
    ).counterfactuals.loc["rt"]
    pool = training.loc[labels == "repaid", columns]
    pool_leaves = forest.apply(pool[forest.predict(pool) == "repaid"])
    own, theirs = forest.apply(X.loc[result.index, columns]), forest.apply(result[columns])
    assert len(result) > 10
    np.testing.assert_array_equal(
        (own == theirs).sum(1), (own[:, None] == pool_leaves).sum(2).max(1)
    )


def test_the_cchvae_reconstructs_unseen_rows(lender):
    model = lender.model_
    quality = model.vae.reconstruction(model.space, encode(model.encoder, loans(300, 5)[0]))
    assert quality.distance < 0.1 and quality.categories_kept > 0.98 and quality.active_units >= 4


@pytest.mark.parametrize("cost", [Percentile(), Range()], ids=lambda cost: cost.name)
def test_the_cchvaes_likelihood_sums_to_one_over_whole_numbers_and_levels(cost):
    table = pd.DataFrame(itertools.product(range(7), EDUCATION, "ab", "xyz"), columns=list("nebc"))
    skewed = pd.concat([table, table[:50], table[:20]])
    space = Space(encoder_for(skewed, ordinal={"e": EDUCATION}), cost)
    rows, vae = encode(space.encoder, table), CCHVAE(space, n_latent=2, hidden=4)
    decoded = torch.linspace(-1, 1, space.n_movable).expand(len(rows), -1)
    assert vae.log_likelihood(decoded, rows, space).exp().sum().item() == pytest.approx(1, abs=1e-4)


def test_the_cchvaes_density_of_a_real_number_integrates_to_one():
    space = Space(encoder_for(pd.DataFrame({"x": [0, 0.5, 1]})), Range())
    rows, vae = torch.linspace(-10, 10, 4001)[:, None], CCHVAE(space, n_latent=1, hidden=4)
    density = vae.log_likelihood(torch.full_like(rows, 0.4), rows, space).exp()
    assert torch.trapezoid(density, rows[:, 0]).item() == pytest.approx(1, abs=1e-3)


def test_a_collapsed_posterior_is_noticed():
    table = pd.DataFrame({"x": [1.5] * 50})
    space = Space(encoder_for(table), Range())
    with pytest.warns(fairtrain.FairtrainWarning, match="posterior collapsed"):
        CCHVAE.fit(space, encode(space.encoder, table), seed=0)
