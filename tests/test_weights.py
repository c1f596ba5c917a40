"""A weight of 2 gives the figures of a repeated row; and rows with no known outcome."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, false_negative_rate
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

import fairtrain
from fairtrain import FairtrainError
from tests.support import LOANS, LOANS_OVERRIDES, loans

(TRAIN, Y_TRAIN), (X, Y) = loans(700), loans(200, seed=3)
W_TRAIN, W = (np.random.default_rng(0).integers(4, size=len(y)) for y in (Y_TRAIN, Y))
DIRECTED = {"higher_is_better": ["income", "education"], "lower_is_better": ["debt"]}


def repeated(rows, weights):
    return rows.iloc[np.repeat(np.arange(len(rows)), weights)].reset_index(drop=True)


def chance(rows):
    return 1 / (1 + np.exp(3 * rows.debt - (rows.income - 25_000) / 8000 - (rows.job == "nurse")))


def audit(X=X, y=Y, **options):
    given = {"X_train": TRAIN, "y_train": Y_TRAIN, "methods": ["nn"], "either_way": ["owner"]}
    return fairtrain.audit(chance, X, y, **LOANS | DIRECTED | given | options)


@pytest.mark.parametrize("point", [{}, {"approval_rate": 0.4}])
def test_every_figure_of_an_audit_is_that_of_the_repeated_rows(point):
    weighted = audit(sample_weight=W, sample_weight_train=W_TRAIN, **point)
    training = {"X_train": repeated(TRAIN, W_TRAIN), "y_train": repeated(Y_TRAIN, W_TRAIN)}
    plain = audit(repeated(X, W), repeated(Y, W), **training, **point)
    figures = [result.metrics.query("metric != 'small_group'") for result in (weighted, plain)]
    assert figures[0].metric.tolist() == figures[1].metric.tolist() and len(figures[0]) > 40
    np.testing.assert_allclose(figures[0].value, figures[1].value, rtol=1e-5)
    pd.testing.assert_frame_equal(weighted.changes, plain.changes, rtol=1e-5)
    curves = [result.figures()["calibration"].axes[0].lines[1] for result in (weighted, plain)]
    assert {*curves[0].get_ydata().round(9)} <= {*curves[1].get_ydata().round(9)}


def test_rates_agree_with_fairlearn_and_scikit_learn():
    weights = np.random.default_rng(1).lognormal(size=len(X))
    result = audit(X.assign(w=weights), X_train=TRAIN.assign(w=1), weight="w")
    truth, decided = Y == "repaid", chance(X) > 0.5
    frame = MetricFrame(
        metrics=false_negative_rate, y_true=truth, y_pred=decided, sensitive_features=X.sex,
        sample_params={"sample_weight": weights},
    )  # fmt: skip
    np.testing.assert_allclose(result.by_group.fnr, frame.by_group)
    groups = {"sensitive_features": X.sex, "desired": True, "sample_weight": weights}
    own = fairtrain.metrics.false_negative_rate(truth, decided, **groups)
    np.testing.assert_allclose(own, frame.by_group)
    auc = roc_auc_score(truth, chance(X), sample_weight=weights)
    assert result.overall.value["auc"] == pytest.approx(auc) and "w" not in result.directions


def test_intervals_follow_the_evidence_and_not_the_scale_of_the_weights():
    plain, scaled = (audit(sample_weight=np.full(len(X), w)).by_group for w in (1, 5000))
    figures = ["fnr_low", "fnr_high", "nawb_low", "nawb_high", "small_group"]
    pd.testing.assert_frame_equal(plain[figures], scaled[figures], rtol=1e-4)
    uneven = audit(sample_weight=np.where(X.index % 10, 1, 50)).by_group
    assert (uneven.fnr_high - uneven.fnr_low > 1.5 * (plain.fnr_high - plain.fnr_low)).all()
    assert uneven.small_group.all() and not plain.small_group.any()


def test_fitting_follows_the_weights():
    weights = np.where(Y_TRAIN == "default", 5, 1) * np.where(TRAIN.income > 45_000, 3, 1)
    model = fairtrain.FairClassifier(**LOANS, epochs=12, searches=["nn"])
    model.fit(TRAIN, Y_TRAIN, weights)
    share = np.average(Y_TRAIN == "repaid", weights=weights)
    assert np.average(model.predict_proba(TRAIN)[:, 1], weights=weights) == pytest.approx(
        share, abs=0.05
    )
    model.set_params(approval_rate=0.6, epochs=4).fit(TRAIN, Y_TRAIN, weights)
    accepted = model.predict(TRAIN) == "repaid"
    assert np.average(accepted, weights=weights) == pytest.approx(0.6, abs=0.02)
    assert abs(accepted.mean() - 0.6) > 0.04


def test_the_penalty_estimates_weighted_rates():
    weights = np.where(TRAIN.income < 35_000, 6.0, 1.0)
    loss = fairtrain.NAWBLoss(TRAIN, Y_TRAIN, sample_weight=weights, **LOANS, searches=["nn"])
    sampler = loss.penalty.sampler
    share = ((sampler.scored_rows[..., 0] < 0.4) * sampler.scored_weights).sum(1).mean()
    assert share == pytest.approx(np.average(loss.inputs[:, 0] < 0.4, weights=weights), abs=0.04)
    assert sampler.searched_weights.sum(1).mean() == pytest.approx(1, abs=0.05)


def test_residuals_are_those_of_weighted_least_squares():
    table = TRAIN[["income", "sex"]]
    residuals = fairtrain.ACFResidualizer(["sex"]).fit(table, None, W_TRAIN).transform(table)
    is_male = (table[["sex"]] == "male") * 1
    fitted = LinearRegression().fit(is_male, table.income, W_TRAIN).predict(is_male)
    np.testing.assert_allclose(residuals.income, table.income - fitted, atol=1e-6)


def test_a_run_and_its_audit_use_the_weight_column(cli):
    TRAIN.assign(status=Y_TRAIN, w=W_TRAIN).to_csv("loans.csv", index=False)
    options = ["epochs=2", "methods=[nn]", "searches=[nn]", "reweight=true", "reject_option=true"]
    table = [*LOANS_OVERRIDES, "dataset.path=loans.csv", "dataset.weight=w"]
    cli("train", *table, *options, "output_dir=run")
    rows = pd.read_csv("run/predictions.csv").query("lambda_nawb == 0.5")
    assert rows.weight.tolist() == W_TRAIN[rows.row].tolist() and rows.weight.min() > 0
    accuracy = np.average(rows.label == rows.decision, weights=rows.weight)
    metrics = pd.read_csv("run/metrics.csv").query("split == 'test' and lambda_nawb == 0.5")
    assert metrics.value[metrics.metric == "accuracy"].item() == pytest.approx(accuracy)
    assert f" accuracy {accuracy:.1%}" in " ".join(
        cli("audit", "run", "--methods", "gradient").split()
    )
    assert "rows are weighted" in cli("audit", "run", "loans.csv", "--methods", "gradient")
    assert "w" not in fairtrain.load("run").model_.encoder.inputs


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": -W}, "empty or negative in rows"),
        ({"sample_weight": 0 * W}, "is zero"),
        ({"sample_weight": W[:5]}, "sample_weight has 5"),
        ({"sample_weight": pd.Series(W)[::-1]}, "index of sample_weight differs"),
        ({"sample_weight": W, "weight": "age"}, "not both"),
        ({"weight": W}, "names a column"),
    ],
)
def test_bad_weights_are_named(options, message):
    with pytest.raises(FairtrainError, match=message):
        audit(**options)


@pytest.mark.parametrize("y", [None, Y.where(chance(X) > 0.5)], ids=["none", "accepted only"])
def test_without_outcomes_all_the_rejected_are_searched_and_nawb_is_undefined(y, tmp_path):
    result = audit(y=y, y_train=Y_TRAIN.where(chance(TRAIN) > 0.5))
    groups, found = result.by_group.loc["nn", "sex"], result.counterfactuals.loc["nn"]
    assert found.index.tolist() == X.index[chance(X) <= 0.5].tolist()
    np.testing.assert_allclose(groups.rejected_burden, found.cf_distance.groupby(X.sex).mean())
    np.testing.assert_allclose(groups.approval_rate, (chance(X) > 0.5).groupby(X.sex).mean())
    assert groups[["fnr", "fpr", "burden", "nawb", "nawb_low"]].isna().all(axis=None)
    assert result.overall.value[["accuracy", "auc"]].isna().all()
    assert (
        result.by_attribute.nawb_gap.isna().all() and result.by_attribute.worst_group.isna().all()
    )
    assert "NAWB is undefined" in " ".join(result.summary(result).split())
    page = (result.save(tmp_path, result) / "report.html").read_text()
    assert "farthest from acceptance" in page and ">NaN<" not in page


def test_a_saved_model_is_audited_on_a_file_with_no_outcomes(lender, cli):
    X.to_csv("applicants.csv", index=False)
    printed = cli("audit", lender.save("model"), "applicants.csv", "--methods", "gradient")
    assert str(fairtrain.audit(lender, X, methods=["gradient"])) in printed
    X.assign(status=Y.mask(X.index < 9, "open")).to_csv("some.csv", index=False)
    options = ["--methods", "gradient", "--missing", "status", "open"]
    assert cli("audit", "model", "some.csv", *options) == printed
    with pytest.raises(FairtrainError, match="'status' is empty"):
        fairtrain.FairClassifier(**LOANS).fit(X, Y.mask(X.index == 3))


def test_the_scale_of_the_weights_changes_no_model_and_no_interval():
    options = {"epochs": 3, "acf": True, "reweight": True, "searches": ["gradient"]}
    models, results = [], []
    for scale in (1, 2**-10):
        model = fairtrain.FairClassifier(**LOANS, **options).fit(TRAIN, Y_TRAIN, W_TRAIN * scale)
        models.append(model.predict_proba(X))
        groups = audit(sample_weight=W * scale, sample_weight_train=W_TRAIN * scale).by_group
        results.append(groups[["nawb", "nawb_low", "nawb_high", "small_group"]].astype(float))
    np.testing.assert_allclose(*models, atol=1e-5)
    np.testing.assert_allclose(*results, rtol=1e-4)
