"""What every method promises."""

import numpy as np
import pandas as pd
import pytest
import torch

import fairtrain
from fairtrain.components import METHODS
from tests.support import EDUCATION, JOBS, LOANS, compute_hybrid_positions, encode, loans

pytestmark = pytest.mark.full_fits

every_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture(scope="module")
def applicants():
    X, _ = loans(400, seed=1)
    return X.set_axis([f"p{number}" for number in range(len(X))])


@every_method
def test_counterfactuals_are_legal_accepted_and_at_the_stated_distance(lender, applicants, method):
    applicants = applicants[: 40 if method == "exact" else None]  # test_exact.py has many more
    result = lender.counterfactuals(applicants, method)
    people = applicants[lender.predict(applicants) == "default"]
    assert result.index.equals(people.index)
    assert result.cf_found.mean() >= (0.995 if method in ("gradient", "nn", "spheres") else 0.95)
    found, people = result[result.cf_found], people[result.cf_found]

    assert (lender.predict(found) == "repaid").all()
    assert found.age.equals(people.age)
    assert found.income.dtype.kind == "i" and found.income.between(0, 80_000).all()
    assert (found.debt <= people.debt).all()
    assert (found.education.map(EDUCATION.index) >= people.education.map(EDUCATION.index)).all()
    assert found.job.isin(JOBS).all() and found.owner.isin(["no", "yes"]).all()

    training, _ = loans()
    squared = (found.job != people.job) * 0.75**2 + (found.owner != people.owner) * 0.75**2
    for name in ("income", "debt", "education"):
        seen, old, new = (
            table[name].map(EDUCATION.index) if name == "education" else table[name]
            for table in (training, people, found)
        )
        squared += (compute_hybrid_positions(seen, new) - compute_hybrid_positions(seen, old)) ** 2
    # A model that can be saved pools its ranks by five rows. test_costs.py has the exact case.
    # The 98% span comes from those pooled ranks too, hence the relative tolerance.
    np.testing.assert_allclose(found.cf_distance, np.sqrt(squared), 0.002, 5 / len(training))


@every_method
def test_the_same_call_gives_the_same_result(lender, applicants, method):
    applicants = applicants[: 12 if method == "exact" else 60]
    first, second = (lender.counterfactuals(applicants, method) for _ in range(2))
    assert len(first) > 1
    pd.testing.assert_frame_equal(first, second)


@every_method
def test_nobody_rejected_gives_an_empty_table(lender, applicants, method):
    accepted = applicants[lender.predict(applicants) == "repaid"]
    assert lender.counterfactuals(accepted, method).empty


@pytest.fixture(scope="module")
def hopeless():
    """Only the fixed age matters, so no legal change helps the young."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(18, 70, 200), "a": np.linspace(0, 10, 200)})
    X = X.assign(b=rng.choice(list("xyz"), 200), group=rng.choice(list("gh"), 200))
    loss = fairtrain.NAWBLoss(
        X, X.age > 30, sensitive=["group"], desired=True, fixed=["age"], monotone=False
    )
    network = torch.nn.Linear(loss.n_inputs, 1)
    with torch.no_grad():
        network.weight.zero_()[0, loss.encoder.slices["age"]] = 10
        network.bias.fill_(-5)
    return network, X, loss.encoder


@every_method
def test_a_row_that_nothing_helps_is_charged_the_largest_distance(hopeless, method):
    network, X, encoder = hopeless
    y = X.age > 30
    result = fairtrain.audit(
        network,
        X,
        y,
        X_train=X,
        y_train=y,
        sensitive=["group"],
        desired=True,
        methods=[method],
        encoder=encoder,
        cost="range",
    )
    rows = result.counterfactuals.loc[method]
    assert len(rows) > 20 and not rows.cf_found.any()
    scaled = X.a[rows.index] / 10
    np.testing.assert_allclose(
        rows.cf_distance, np.sqrt(np.maximum(scaled, 1 - scaled) ** 2 + 2), rtol=1e-5
    )
    assert (result.by_group.found_share == 0).all()
    assert (result.by_group.nawb > 0).all() and result.by_group.nawb_found_only.isna().all()


@pytest.mark.parametrize("method", ["gradient", "latent", "cchvae", "spheres"])
def test_a_category_is_changed_when_nothing_else_helps(method):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"job": rng.choice(JOBS, 600), "noise": rng.random(600), "sex": rng.choice(["f", "m"], 600)}
    )
    y = X.job == "nurse"
    model = fairtrain.FairClassifier(sensitive=["sex"], desired=True, lambda_nawb=0, epochs=10).fit(
        X, y
    )
    result = model.counterfactuals(X[:100], method)
    assert result.cf_found.all() and (result.job == "nurse").all()


@pytest.mark.parametrize("seed", range(5))
def test_legalising_is_legal_and_idempotent(lender, seed):
    space = lender.model_.finder().space
    people = encode(space.encoder, loans(200, seed)[0])
    points = people + torch.randn(people.shape, generator=torch.Generator().manual_seed(seed))
    legal = space.legalise(points, people)
    assert torch.equal(space.legalise(legal, people), legal)
    assert torch.equal(space.legalise(people, people), people)
    own, moved = (rows[:, : space.n_scalars] for rows in (people, legal))
    income, debt, education, _ = (moved - own).T
    assert (income >= 0).all() and (debt <= 0).all() and (education >= 0).all()
    assert ((moved == own) | ((space.low <= moved) & (moved <= space.high))).all()
    steps = (moved * space.steps)[:, space.whole]
    assert (steps - steps.round()).abs().max() < 0.01
    assert torch.equal(legal[:, space.n_movable :], people[:, space.n_movable :])
    assert all((legal[:, block].sum(1) == 1).all() for block in space.blocks)
    assert (space.distance(legal, people) <= space.farthest(people) + 1e-5).all()


def test_a_value_out_of_bounds_may_stay_but_never_moves_to_another_illegal_one():
    X, y = loans()
    model = fairtrain.FairClassifier(
        **LOANS | {"bounds": {"income": (0, 30_000)}}, lambda_nawb=0, epochs=5
    )
    result = model.fit(X, y).counterfactuals(X[:200])
    assert ((result.income <= 30_000) | (result.income == X.income[result.index])).all()
    assert (result.income > 30_000).any()
