"""Outliers, codes and blanks must not bend a model or its distances."""

import numpy as np
import pandas as pd
import pytest
import torch

import fairtrain
from fairtrain import FairtrainError, FairtrainWarning
from fairtrain.data.distribution import find_inlier_range
from tests.support import loans

COLUMNS = {"sensitive": ["sex"], "desired": "repaid", "fixed": ["age"]}
(X, Y), UNSEEN = loans(2000), loans(3000, seed=1)


def fit(table, y=Y, **params):
    return fairtrain.FairClassifier(**COLUMNS | {"epochs": 15} | params).fit(table, y)


@pytest.mark.parametrize("params", [{}, {"acf": True, "lambda_nawb": 0}], ids=["default", "acf"])
def test_one_huge_income_leaves_the_clean_result(params):
    clean = fit(X, **params)
    with pytest.warns(FairtrainWarning, match="'income' has '1,000,000,000', far from") as caught:
        odd = fit(X.assign(income=X.income.mask(X.index == 7, 10**9)), **params)
    assert sum("far from" in str(warning.message) for warning in caught) == 1
    before, after = (fairtrain.audit(m, *UNSEEN, methods=["gradient"]) for m in (clean, odd))
    assert after.overall.value.accuracy == pytest.approx(before.overall.value.accuracy, abs=0.01)
    burdens = [result.counterfactuals.cf_distance.mean() for result in (before, after)]
    assert burdens[1] == pytest.approx(burdens[0], rel=0.1)
    assert after.counterfactuals.income.max() <= X.income.max()


@pytest.mark.parametrize(
    ("values", "usual"),
    [
        ([-9, 0, 0.5, 1], (0, 1)),
        ([-9, -8, -7, 0, 0.2, 0.5, 0.7, 1], (0, 1)),
        ([-1e9, 1, 2, 3, 4, 1e9], (1, 4)),
        ([-1, *np.linspace(0, 1, 20)], (0, 1)),
        ([1, 2, 3, 4, 5, 99], (1, 5)),
        ([-1, 0, 1], (-1, 1)),
        ([0, 1000], (0, 1000)),
        ([1, 2, 4, 8, 16, 32, 64], (1, 64)),
        ([3], (3, 3)),
    ],
)
def test_which_values_are_far(values, usual):
    assert (
        find_inlier_range(
            np.array(values, float), np.where(np.isin(values, usual), 99, 1), None, None
        )
        == usual
    )


def test_a_value_within_the_declared_bounds_is_not_far():
    assert find_inlier_range(np.array([0.0, 1, 2, 3, 50]), np.array([9, 9, 9, 9, 1]), None, 60) == (
        0,
        50,
    )


@pytest.mark.parametrize(
    ("values", "common", "usual"),
    [
        ([12, 18, 60], -1, (12, 60)),
        ([0, *range(700, 850)], 0, (0, 849)),
        ([*range(30), 999], -1, (0, 29)),
    ],
)
def test_a_common_value_is_far_only_if_it_looks_like_a_code(values, common, usual):
    counts = np.ones(len(values))
    counts[common] = len(values)
    assert find_inlier_range(np.array(values, float), counts, None, None) == usual


@pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")
@pytest.mark.parametrize("kind", ["real", "count"])
@pytest.mark.parametrize("in_training", [True, False])
def test_a_blank_can_be_filled_with_the_most_common_value(kind, in_training):
    table = X[["sex"]].assign(debt=(X.debt * 20).round() * (X.index % 3 == 0))
    holed = table.assign(debt=table.debt.mask(X.index % 5 == 0))
    found = fairtrain.audit(
        lambda rows: rows.debt == 0, holed, Y, X_train=holed if in_training else table, y_train=Y,
        sensitive=["sex"], desired="repaid", methods=["nn", "spheres"], **{kind: ["debt"]},
    ).counterfactuals  # fmt: skip
    assert found.cf_found.all() and (found.debt == 0).all()


CODED = X.assign(debt=X.debt.mask(X.index % 33 == 0, -9))


@pytest.mark.parametrize("method", ["gradient", "spheres", "nn", "rt", "latent", "cchvae"])
def test_an_undeclared_code_is_named_and_never_suggested(coded_model, method):
    found = coded_model.counterfactuals(CODED[:300], method)
    assert found.cf_found.mean() > 0.9
    assert ((found.debt >= 0) | (CODED.debt[found.index] == -9)).all()


@pytest.fixture(scope="module")
def coded_model():
    with pytest.warns(FairtrainWarning, match="'debt' has '-9', far from .* under missing"):
        return fit(CODED, lambda_nawb=0, monotone=False)


@pytest.mark.filterwarnings("error::fairtrain.FairtrainWarning")
def test_a_declared_code_is_a_blank():
    blank = CODED.assign(debt=CODED.debt.replace(-9, np.nan))
    coded, plain = fit(CODED, missing={"debt": [-9]}, epochs=3), fit(blank, epochs=3)
    np.testing.assert_array_equal(coded.predict_proba(CODED), plain.predict_proba(blank))
    found = coded.counterfactuals(CODED[:400], in_words=True)
    was_blank = CODED.debt[found.index] == -9
    assert (found.debt[was_blank] == -9).any() and (found.debt[~was_blank] >= 0).all()
    assert not found.cf_changes.str.contains("-9").any()
    with pytest.raises(FairtrainError, match="reads -9 in 'debt' as a value"):
        fairtrain.audit(plain, CODED, Y, missing={"debt": [-9]})


def test_a_word_among_numbers_can_be_declared_a_blank(cli):
    worded = X[:500].assign(status=Y, debt=X.debt.astype(object).mask(X.index % 9 == 0, "Unknown"))
    worded.to_csv("loans.csv", index=False)
    job = ["train", "dataset.path=loans.csv", "dataset.target=status", "dataset.desired=repaid"]
    job += ["dataset.sensitive=[sex]", "epochs=2", "methods=[gradient]", "output_dir=run"]
    assert "'Unknown'" in cli(*job, status=2)
    assert "debt       real" in cli(*job, "dataset.missing=[[debt,unknown]]")
    cli("predict", "run", "loans.csv")
    expected = fairtrain.load("run").predict_proba(
        X[:500].assign(debt=X.debt.mask(X.index % 9 == 0))
    )
    np.testing.assert_allclose(pd.read_csv("loans.predictions.csv").score, expected[:, 1])


@pytest.mark.parametrize(("cost", "filling"), [("percentile", 0.5), ("range", 1)])
@pytest.mark.parametrize("in_training", [True, False])
def test_filling_a_blank_costs_a_switch_so_its_group_is_worst_off(cost, filling, in_training):
    table = X[:800].assign(group=np.array(["a", "b"])[X.index[:800] % 2]).drop(columns="sex")
    holed = table.assign(income=table.income.mask(table.index % 4 == 1))
    result = fairtrain.audit(
        lambda rows: rows.income > 30_000, holed, Y[:800],
        X_train=holed if in_training else table, y_train=Y[:800],
        sensitive=["group"], desired="repaid", methods=["spheres", "nn"], cost=cost,
    )  # fmt: skip
    found = result.counterfactuals.loc["spheres"]
    filled = found[holed.income[found.index].isna()]
    np.testing.assert_allclose(filled.cf_distance, filling, rtol=1e-6)
    assert filled.income.between(30_000, 45_000).all()  # enough, and no more than is usual
    assert (result.by_attribute.worst_group == "b").all()


@pytest.mark.parametrize("name", ["income", "job", "owner"])
def test_a_blank_is_an_input_of_its_own(name):
    is_blank = X.index % 5 == 0
    y = Y.mask(is_blank, np.where(X.index % 25 == 0, "repaid", "default"))
    holed = X.assign(**{name: X[name].mask(is_blank)})
    repays = fit(holed, y, lambda_nawb=0, epochs=30).predict_proba(holed[is_blank])[:, 1]
    assert repays.mean() == pytest.approx(0.2, abs=0.05)


@pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")
@pytest.mark.parametrize("missing", [None, {"debt": [-9]}])
def test_a_torch_module_is_handed_far_values_and_codes_as_they_are(missing):
    table = CODED[["income", "debt", "sex"]].assign(income=X.income.mask(X.index < 3, 10**7))
    module = torch.nn.Linear(2, 1, dtype=torch.float64)
    module.load_state_dict({"weight": torch.tensor([[1e-4, 0.5]]), "bias": torch.tensor([-4.0])})
    result = fairtrain.audit(
        module, table, Y, X_train=table, y_train=Y, sensitive=["sex"], desired="repaid",
        methods=["gradient"], missing=missing,
    )  # fmt: skip

    def scores(rows):
        return module(torch.tensor(rows[["income", "debt"]].to_numpy()))[:, 0].detach().numpy()

    assert result.overall.value.approval_rate == pytest.approx((scores(table) > 0).mean())
    assert (scores(result.counterfactuals.query("cf_found")) > 0).all()
