"""What a foreign model's scores mean is checked against its own decisions and the outcomes."""

import datetime

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairtrain
from fairtrain import FairtrainError

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
X = pd.DataFrame({"pay": RNG.normal(size=600), "usage": RNG.random(600)})
X["code"], X["sex"] = RNG.integers(5, size=600), RNG.integers(2, size=600)
Y = pd.Series(np.where(2 * X.pay > RNG.logistic(size=600), "repaid", "default"))
INPUTS, OPTIONS = X.drop(columns="sex"), {"X_train": X, "y_train": Y, "desired": "repaid"}


def audit(model, **options):
    return fairtrain.audit(model, X, Y, sensitive=["sex"], methods=["nn"], **OPTIONS | options)


def test_a_probability_just_below_zero_is_a_probability():
    def score(rows):
        chance = (0.5 + rows.pay / 3).clip(0, 1) - 1.2e-7
        return np.c_[1 - chance, chance]

    rate = audit(score, threshold=0.705).overall.value["approval_rate"]
    assert rate == pytest.approx((score(X)[:, 1] > 0.705).mean())


def test_scores_are_read_on_the_side_of_the_models_own_labels():
    class Opposed(LogisticRegression):
        def predict_proba(self, rows):
            return super().predict_proba(rows)[:, ::-1]

    class Unrelated(LogisticRegression):
        def predict_proba(self, rows):
            return np.c_[rows.usage, 1 - rows.usage]

    model = Opposed().fit(INPUTS, Y)
    expected = roc_auc_score(Y, model.decision_function(INPUTS))
    assert audit(model).overall.value["auc"] == pytest.approx(expected)
    assert audit(model, approval_rate=0.5).overall.value["accuracy"] > 0.7
    assert "'repaid' is above 0.7." in audit(model, threshold=0.7).rule
    assert "auc" not in audit(Unrelated().fit(INPUTS, Y)).overall.index
    with pytest.raises(FairtrainError, match="scores that its labels do not follow"):
        audit(Unrelated().fit(INPUTS, Y), threshold=0.4)


@pytest.mark.parametrize("risk", [lambda rows: expit(-rows.pay), lambda rows: rows.pay < 0])
def test_a_score_of_the_other_outcome_is_refused_in_both_entry_points(risk):
    for run in (audit, lambda model: fairtrain.explain(model, X[:5], **OPTIONS)):
        with pytest.raises(FairtrainError, match="set accept to"):
            run(risk)
    reasons = fairtrain.explain(risk, X[:40], accept="below", **OPTIONS)
    assert reasons.index.equals(X[:40].query("pay < 0").index) and (reasons.pay >= 0).all()


def test_a_bare_probability_without_any_outcome_needs_accept():
    with pytest.raises(FairtrainError, match="set accept to"):
        fairtrain.explain(lambda rows: expit(rows.pay), X[:5], X_train=X, desired="repaid")


def test_lightgbms_categories_come_from_the_fitted_booster():
    model = lightgbm.LGBMClassifier(n_estimators=5, categorical_feature="2", verbose=-1)
    assert "code" not in audit(model.fit(INPUTS, Y)).directions  # a category has no order


def test_an_inferred_direction_never_takes_away_recourse():
    def lender(rows):
        return (rows.pay > 0) & (rows.pay < 1.5)

    people = X.query("pay > 1.5")
    reasons = fairtrain.explain(lender, people, accept="above", **OPTIONS)
    assert len(reasons) == len(people) and lender(reasons).all()
    result = fairtrain.audit(lender, people, sensitive=["sex"], methods=["spheres"], **OPTIONS)
    assert result.directions["pay"] == "higher" and result.counterfactuals.cf_found.all()
    declared = fairtrain.explain(lender, people, higher_is_better=["pay"], **OPTIONS)
    assert not declared.cf_found.any()


def test_an_outcome_that_collapses_at_one_end_has_no_direction():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"usage": rng.random(4000), "sex": rng.integers(2, size=4000)})
    y = (rng.random(4000) < np.where(table.usage > 0.97, 0.02, table.usage)) * 1
    model = fairtrain.FairClassifier(sensitive=["sex"], desired=1, lambda_nawb=0, epochs=1)
    assert model.fit(table, y).directions_["usage"] == "unclear"


@pytest.mark.parametrize(
    "convert",
    [
        lambda bands: bands,
        lambda bands: bands.cat.codes.map(lambda code: datetime.date(2020, code + 1, 1)),
        lambda bands: pd.to_datetime(bands.cat.codes.astype(int), unit="D"),
        lambda bands: bands.cat.codes.map(lambda code: (code, "x")),
    ],
    ids=["intervals", "dates", "timestamps", "tuples"],
)
def test_a_categorys_values_keep_their_type(convert):
    table = X[["sex", "usage"]].assign(band=convert(pd.cut(X.pay, [-9, -1, 0, 1, 9])))
    best = table.band[X.pay.idxmax()]

    def lender(rows):
        assert {type(value) for value in rows.band} == {type(best)}
        return rows.band.map(lambda value: value == best).astype(bool)

    reasons = fairtrain.explain(
        lender, table[:20], X_train=table, y_train=Y, desired="repaid", categorical=["band"]
    )
    assert len(reasons) and lender(reasons).all()
    assert reasons.band.dtype == table.band.dtype


def test_a_pipeline_is_handed_its_own_intervals():
    table = pd.DataFrame({"band": pd.cut(X.pay, [-9, -1, 0, 1, 9])})
    encode = make_column_transformer((OneHotEncoder(), ["band"]))
    model = make_pipeline(encode, LogisticRegression()).fit(table, Y)
    reasons = fairtrain.explain(model, table[:20], X_train=table, y_train=Y, desired="repaid")
    assert len(reasons) and (model.predict(reasons[["band"]]) == "repaid").all()
