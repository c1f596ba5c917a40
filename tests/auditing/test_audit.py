import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairtrain
from fairtrain import FairtrainError, FairtrainWarning
from tests.support import LOANS, loans

(X_TRAIN, Y_TRAIN), (X, Y) = loans(), loans(400, seed=3)
NUMBERS = ["income", "debt", "age"]
WEIGHTS, BIAS = np.array([1e-4, -4.0, 0.01]), -2.6


def audit(model, X=X, y=Y, columns=None, **options):
    options = {
        "X_train": X_TRAIN,
        "y_train": Y_TRAIN,
        "sensitive": ["sex"],
        "desired": "repaid",
        "methods": ["nn"],
    } | options
    if columns:
        X, options["X_train"] = X[columns], options["X_train"][columns]
    return fairtrain.audit(model, X, y, **options)


def log_odds(table):
    return table[NUMBERS].to_numpy() @ WEIGHTS + BIAS


def linear_models():
    module = torch.nn.Linear(3, 1)
    module.load_state_dict({"weight": torch.tensor(WEIGHTS)[None], "bias": torch.tensor([BIAS])})
    estimator = LogisticRegression(solver="newton-cholesky").fit(X[NUMBERS], Y)
    estimator.coef_, estimator.intercept_ = WEIGHTS[None], np.array([BIAS])
    drop = {"drop": ["sex"]}
    return {
        "module": (module, {}),
        "module with a sigmoid": (torch.nn.Sequential(module, torch.nn.Sigmoid()), {}),
        "estimator": (estimator, {}),
        "labels": (lambda table: np.where(log_odds(table) > 0, "repaid", "default"), drop),
        "booleans": (lambda table: log_odds(table) > 0, drop),
        "probabilities": (lambda table: 1 / (1 + np.exp(-log_odds(table))), drop),
    }


@pytest.mark.parametrize("kind", linear_models())
def test_every_kind_of_model_gives_the_closed_forms_nawb(kind):
    model, options = linear_models()[kind]
    bounds = {"income": (-1e6, 1e6), "debt": (-10, 10)}
    result = audit(
        model,
        columns=[*NUMBERS, "sex"],
        methods=["spheres"],
        fixed=["age"],
        bounds=bounds,
        cost="range",
        **options,
    )
    norm = np.linalg.norm((WEIGHTS * np.ptp(X_TRAIN[NUMBERS].to_numpy(), axis=0))[:2])
    expected = (
        pd.Series(np.maximum(-log_odds(X), 0) / norm)[Y == "repaid"].groupby(X.sex).mean() / 3
    )
    np.testing.assert_allclose(result.by_group.nawb, expected, rtol=0.03)


def test_a_module_is_differentiated_in_the_users_units():
    result = audit(
        linear_models()["module"][0],
        columns=[*NUMBERS, "sex"],
        methods=["gradient", "latent"],
        fixed=["age", "debt"],
    )
    found = result.counterfactuals.loc["gradient"]
    np.testing.assert_allclose(
        found.income - X.income[found.index], -log_odds(X)[found.index] / 1e-4, atol=15
    )
    assert (log_odds(result.counterfactuals.query("cf_found")) > 0).all()
    changes = result.changes.loc["gradient", "sex"].xs("income", level="feature")
    expected = (found.income - X.income[found.index]).groupby(X.sex).mean()
    np.testing.assert_allclose(changes.mean_change, expected, rtol=1e-4)
    assert (changes.share_changed == 1).all()


def test_a_pipeline_gets_every_method_that_needs_no_gradient():
    encode = make_column_transformer(
        (OneHotEncoder(), ["education", "job", "owner", "sex"]), remainder="passthrough"
    )
    model = make_pipeline(encode, RandomForestClassifier(10, max_depth=6, random_state=0)).fit(
        X_TRAIN, Y_TRAIN
    )
    result = audit(model, **LOANS, methods=None)
    found = result.counterfactuals
    assert found.index.unique("method").tolist() == ["nn", "mo", "rt", "cchvae", "spheres"]
    assert found.cf_found.groupby("method").mean().min() >= 0.95
    assert (model.predict(found.query("cf_found")[X.columns]) == "repaid").all()
    assert found.sex.tolist() == X.sex[found.index.get_level_values(1)].tolist()
    np.testing.assert_allclose(result.by_group.awb / result.by_group.nawb, 7)
    np.testing.assert_allclose(result.by_group.nawb_share.groupby("method").sum(), 1)
    assert result.agreement.loc["sex", "nn"] == result.by_group.nawb["nn", "sex"].idxmax()
    with pytest.raises(FairtrainError, match="needs a differentiable torch model"):
        audit(model, methods=["gradient"])


@pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")
def test_a_model_that_reads_empty_cells_and_categories_is_asked_about_them_as_they_are():
    def prepared(table):
        return table.astype(dict.fromkeys(["education", "job", "owner", "sex"], "category")).assign(
            debt=table.debt.mask(table.index % 4 == 0)
        )

    model = HistGradientBoostingClassifier(max_iter=15).fit(prepared(X_TRAIN), Y_TRAIN)
    found = audit(
        model, prepared(X), X_train=prepared(X_TRAIN), methods=["spheres"]
    ).counterfactuals
    assert found.debt.isna().any() and (model.predict(found[X.columns]) == "repaid").all()


def test_a_boosters_true_and_false_category_may_be_given_as_1_and_0():
    lightgbm = pytest.importorskip("lightgbm")
    table = X_TRAIN[["income", "sex"]].assign(secured=X_TRAIN.index % 2 == 0)
    y = table.secured.map({True: "repaid", False: "default"})
    read = table[["income", "secured"]].astype({"secured": "category"})
    model = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1).fit(read, y)
    table = table.astype({"secured": int})
    result = audit(model, table, y, X_train=table, y_train=y)
    assert result.overall.value["accuracy"] == 1


def test_two_columns_or_one_joined_give_the_same_intersection(lender):
    table = X.assign(race=np.random.default_rng(0).choice(["p", "q", "r"], len(X)))
    table["both"] = table.sex + " & " + table.race
    apart, joined = (
        fairtrain.audit(lender, table, Y, sensitive=s, methods=["nn"]).by_group
        for s in (["sex", "race"], ["both"])
    )
    columns = ["count", "fnr", "burden", "nawb"]
    pd.testing.assert_frame_equal(
        apart.loc["nn", "sex & race"][columns], joined.loc["nn", "both"][columns]
    )


def test_empty_sensitive_cells_form_their_own_group(lender):
    with pytest.warns(FairtrainWarning, match="'sex' is empty in 40 rows"):
        result = audit(lender, X.assign(sex=X.sex.mask(X.index < 40)))
    assert result.by_group["count"]["nn", "sex", "unknown"] == 40


def test_a_continuous_sensitive_column_needs_edges(lender):
    with pytest.raises(FairtrainError, match=r"'age' is continuous.*edges=\{'age': \["):
        audit(lender, sensitive=["age"])
    counts = audit(lender, sensitive=["age"], edges={"age": [25, 60]}).by_group["count"][
        "nn", "age"
    ]
    assert counts.to_dict() == {
        "<25": (X.age < 25).sum(),
        "25 to <60": X.age.between(25, 60).sum(),
        ">=60": (X.age >= 60).sum(),
    }


def test_constraints_given_to_the_audit_bind_a_fairtrain_model(lender):
    found = audit(
        lender, sensitive=["job"], fixed=["income"], methods=["gradient", "latent", "nn"]
    ).counterfactuals
    people = X.loc[found.index.get_level_values(1)]
    assert (
        found.income.tolist() == people.income.tolist()
        and found.job.tolist() == people.job.tolist()
    )
    assert (lender.predict(found[found.cf_found]) == "repaid").all()
    assert (lender.predict(found[~found.cf_found]) == "default").all()


def test_the_operating_point_is_used(lender):
    scores = lender.predict_proba(X)[:, 1]
    assert audit(lender, threshold=0.8).overall.value["approval_rate"] == (scores > 0.8).mean()
    cut = np.quantile(lender.predict_proba(X_TRAIN)[:, 1], 0.7)
    result = audit(lender, approval_rate=0.3)
    assert result.overall.value["approval_rate"] == pytest.approx((scores > cut).mean(), abs=0.003)
    assert (lender.predict_proba(result.counterfactuals.query("cf_found"))[:, 1] > cut - 1e-3).all()


def test_a_model_that_rejects_nobody_has_no_worst_group(tmp_path):
    result = audit(lambda table: ["repaid"] * len(table))
    assert (result.by_group.nawb == 0).all() and result.by_group.burden.isna().all()
    assert "no group can be called worst off" in (result.save(tmp_path) / "report.html").read_text()


def test_saving_writes_the_figures_and_overwrites_nothing(lender, tmp_path):
    result = audit(lender)
    names = {path.name for path in result.save(tmp_path).iterdir()}
    assert names >= {"fnr.png", "burden.png", "plane.png", "nawb.png", "report.html", "metrics.csv"}
    areas = sorted(
        box.get_width() * box.get_height() for box in result.figures()["plane"].axes[0].patches
    )
    np.testing.assert_allclose(areas, sorted(result.by_group.awb))
    with pytest.raises(FairtrainError, match="nothing is overwritten"):
        result.save(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"desired": "paid"},
            "'paid' is not in the target 'status', which has 'default', 'repaid'",
        ),
        ({"sensitive": ["sx"]}, "no column 'sx'. Did you mean 'sex'"),
        ({"methods": ["dice"]}, "no method 'dice'"),
        ({"X_train": None}, "Give X_train"),
        ({"y_train": None}, "Give X_train and y_train"),
        ({"y": Y[::-1]}, "index of y differs"),
        ({"threshold": 0.7}, "need a model that gives probabilities"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(FairtrainError, match=message):
        audit(lambda table: log_odds(table) > 0, **options)


def test_audits_of_other_rows_cannot_be_paired(lender):
    with pytest.raises(FairtrainError, match="same rows"):
        audit(lender).compare(audit(lender, X[:200], Y[:200]))


GRADES = {"default": "Medium", "repaid": "High"}


def graded(table, y):
    """Three classes whose order differs with and without letter case."""
    return y.map(GRADES).mask(table.debt > 0.45, "low")


class WithSoftmax(torch.nn.Linear):
    def forward(self, rows):
        return super().forward(rows).softmax(1)


@pytest.mark.parametrize("kind", ["function", "logits", "softmax"])
@pytest.mark.parametrize("threshold", [None, 0.6])
def test_a_score_for_each_class_is_read_as_scikit_learn_reads_it(kind, threshold):
    y_train, y = graded(X_TRAIN, Y_TRAIN), graded(X, Y)
    estimator = LogisticRegression(solver="newton-cholesky").fit(X_TRAIN[NUMBERS], y_train)
    model = (WithSoftmax if kind == "softmax" else torch.nn.Linear)(3, 3, dtype=torch.float64)
    model.load_state_dict(
        {"weight": torch.tensor(estimator.coef_), "bias": torch.tensor(estimator.intercept_)}
    )
    if kind == "function":
        model = lambda table: estimator.predict_proba(table[NUMBERS])  # noqa: E731
    options = {
        "y": y,
        "y_train": y_train,
        "desired": "Medium",
        "threshold": threshold,
        "columns": [*NUMBERS, "sex"],
    }
    result, expected = (audit(m, **options).by_group for m in (model, estimator))
    np.testing.assert_allclose(
        result[["fnr", "fpr", "burden"]], expected[["fnr", "fpr", "burden"]], atol=1e-3
    )


def test_a_model_of_other_labels_is_refused():
    model = LogisticRegression().fit(X_TRAIN[["debt"]], (Y_TRAIN == "repaid") * 1)
    with pytest.raises(FairtrainError, match="predicts 0, 1, but y holds 'default', 'repaid'"):
        audit(model)


def test_a_module_whose_columns_are_ambiguous_is_refused():
    with pytest.raises(FairtrainError, match="may read"):
        fairtrain.audit(
            torch.nn.Linear(3, 1),
            X[NUMBERS].assign(g=X.index % 2),
            Y,
            sensitive=["g"],
            desired="repaid",
            drop=["age"],
        )


def test_an_audit_cannot_loosen_a_models_constraints(lender):
    options = {"increase_only": ["age", "debt"], "fixed": ["job"], "bounds": {"income": (0, 10**6)}}
    with torch.inference_mode():
        found = fairtrain.audit(lender, X, Y, **options).counterfactuals
    people = X.loc[found.index.get_level_values(1)]
    assert found.index.unique("method").size == 7 and found.income.max() <= 80_000
    assert found.age.tolist() == people.age.tolist() and found.debt.tolist() == people.debt.tolist()


def test_a_gap_that_falls_only_because_misses_are_found_is_flagged():
    def model(hopeless):
        def accepts(table):
            is_barred = (
                (table.sex == "female") & (table.age < 40) & (hopeless | (table.debt > 0.02))
            )
            return (table.income > 30_000) & ~is_barred

        return accepts

    before, after = (audit(model(hopeless), fixed=["age"]) for hopeless in (True, False))
    assert before.by_group.found_share.min() < 1 == after.by_group.found_share.min()
    assert "only if people with no counterfactual" in " ".join(after.summary(before).split())
