"""From the model in use to a verdict."""

import json
import pickle

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, selection_rate
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import fairtrain
from fairtrain.auditing.incumbent import IncumbentSpec
from fairtrain.data.dataset import LabelledTable
from fairtrain.data.declaration import Declaration
from fairtrain.deploy.onnx import export_onnx
from fairtrain.errors import FairtrainError, FairtrainWarning
from fairtrain.metrics.alternative import Estimate, Judgement
from fairtrain.report import answer
from fairtrain.training.settings import Settings
from tests.support import LOANS, LOANS_OVERRIDES, loans, short_fits

READ = ["income", "debt", "age"]
QUICK = {"epochs": 12, "searches": ["gradient"], "methods": ["nn"]}
(X, y), (X_val, y_val), (X_test, y_test) = loans(2500), loans(1000, 1), loans(1500, 2)
APART = {"X_val": X_val, "y_val": y_val, "X_test": X_test, "y_test": y_test}


def scorecard(rows):
    """Points, with a step that a small network cannot make of a plain number."""
    return 500 + rows.income / 400 - 150 * rows.debt + 40 * (rows.income > 45_000)


@pytest.fixture(scope="module")
def challenger():
    with short_fits():
        return fairtrain.FairClassifier(
            **LOANS, **QUICK, incumbent=scorecard, threshold=560, lambda_nawb=[0.3, 0.9],
            max_accuracy_drop=4, impact_against={"sex": "female"},
        ).fit(X, y, **APART)  # fmt: skip


def test_the_incumbent_is_the_reference(challenger):
    theirs, ours = scorecard(X_test) >= 560, challenger.predict(X_test) == "repaid"
    rows, good = challenger.review_.candidates, y_test == "repaid"
    assert rows.index.tolist() == ["incumbent", "copy", "lambda=0.3", "lambda=0.9"]
    assert rows.accuracy["incumbent"] == pytest.approx((theirs == good).mean())
    assert rows.auc["incumbent"] == pytest.approx(roc_auc_score(good, scorecard(X_test)))
    assert rows.bad_rate["incumbent"] == pytest.approx(1 - good[theirs].mean())
    assert rows.accuracy[rows.chosen].item() == pytest.approx((ours == good).mean())
    assert rows.approval_rate.to_numpy() == pytest.approx(theirs.mean(), abs=0.025)
    assert (rows.resistance[rows.lambda_nawb > 0] > 0.85).all()
    # The copy learns the scores, and not the labels, by which it would do better.
    assert (
        abs(rows.accuracy_change["copy"]) < 0.008
        and rows.auc["copy"] < rows.auc["incumbent"] + 0.005
    )

    audit = fairtrain.audit(
        scorecard, X_test, y_test, X_train=X, y_train=y, threshold=560, methods=["nn"], **LOANS
    )
    own = challenger.review_.metrics.query("split == 'test' and lambda_nawb.isna()")
    burdens = own.query("metric == 'burden'").value.to_numpy()
    assert burdens == pytest.approx(audit.by_group.burden.to_numpy())


def test_who_gains_and_the_impact_ratio_are_as_counted_by_hand(challenger):
    theirs, ours = scorecard(X_test) >= 560, challenger.predict(X_test) == "repaid"
    review, good = challenger.review_, y_test == "repaid"
    counted = {
        "gain_desired": ours & ~theirs & good,
        "gain_other": ours & ~theirs & ~good,
        "lose_desired": ~ours & theirs & good,
        "lose_other": ~ours & theirs & ~good,
    }
    for name, marks in counted.items():
        assert review.switch.loc["sex"][name].to_dict() == marks.groupby(X_test.sex).sum().to_dict()
    assert review.switch.gain.sum() > 0
    rates = MetricFrame(
        metrics=selection_rate, y_true=good, y_pred=theirs, sensitive_features=X_test.sex
    ).by_group
    impact = review.impact.loc["incumbent", "sex", "male"]
    assert impact.against == "female"
    assert impact.impact_ratio == pytest.approx(rates["male"] / rates["female"])
    error = np.sqrt(((1 - rates) / rates / X_test.sex.value_counts()).sum())  # Katz's
    width = np.log(impact.impact_ratio_high / impact.impact_ratio_low)
    assert width == pytest.approx(2 * 1.96 * error, rel=0.15)


def test_a_copy_with_ramps_is_monotone_saved_exported_and_proven(challenger, tmp_path):
    model = challenger.model_
    assert model.network.input_layer.ramps is not None
    richer = X_test.assign(income=X_test.income + 700)
    assert (challenger.predict_proba(richer) >= challenger.predict_proba(X_test) - 1e-9)[:, 1].all()
    loaded = fairtrain.load(challenger.save(tmp_path / "model.safetensors"))
    assert (loaded.predict_proba(X_test) == challenger.predict_proba(X_test)).all()
    with pytest.raises(FairtrainError, match="your own incumbent"):
        clone(loaded).fit(X, y)

    export_onnx(model, tmp_path / "model.onnx")
    feed = {n: X_test[n].to_numpy(float if n in READ else object) for n in model.encoder.inputs}
    (score,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["score"], feed)
    assert score == pytest.approx(challenger.predict_proba(X_test)[:, 1], abs=1e-5)

    # With income alone free to move, every value can be tried.
    fixed = ["debt", "age", "education", "job", "owner"]
    found = fairtrain.audit(loaded, X_test[:60], y_test[:60], methods=["exact"], fixed=fixed)
    rows = found.counterfactuals.loc["exact"].query("cf_found")
    # The threshold's clearance can leave a very short move just outside the tolerance.
    is_proven = (rows.cf_status == "optimal") | (rows.cf_distance - rows.cf_lower_bound < 1e-4)
    assert len(rows) and is_proven.all()
    for row in rows.index[:4]:
        trials = X_test.loc[[row] * 8000].assign(income=np.arange(0, 80_000, 10))
        least = trials.income[challenger.predict(trials) == "repaid"].min()
        assert rows.income[row] == pytest.approx(least, rel=0.005)


def test_it_clones_with_its_incumbent_fitted_and_its_review_pickles(challenger, tmp_path):
    trees = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1).fit(X[READ], y)
    assert clone(fairtrain.FairClassifier(incumbent=trees)).incumbent is trees
    review = pickle.loads(pickle.dumps(challenger.review_))
    page = (review.save(tmp_path / "out") / "report.html").read_text()
    assert "The model in use" in page and "The share accepted if everyone" in page
    assert "Is there a fairer model that is as good?" in str(review)


def test_a_column_of_scores_that_is_out_of_reach(cli, tmp_path):
    """It has seen the outcome, as no feature has."""
    noise = np.random.default_rng(0).normal(size=len(X))
    risk = 1 / (1 + np.exp(4 * (y == "repaid") - 2 + noise))
    X.assign(status=y, **{"risk, 2024": risk}).to_csv(tmp_path / "loans.csv", index=False)
    printed = cli(
        "train", *LOANS_OVERRIDES, "dataset.path=loans.csv", "incumbent='risk, 2024'", "epochs=4",
        "lambda_nawb=0.5", "searches=[gradient]", "methods=[nn]", "max_auc_drop=1",
        "output_dir=run",
    )  # fmt: skip
    said = " ".join(printed.split())
    assert "None was found." in said and "The model in use is out of reach" in said
    assert "'risk, 2024' is below 0.5" in said
    assert json.loads((tmp_path / "run/run.json").read_text())["verdict"] == "none found"
    assert "risk, 2024" not in fairtrain.load(tmp_path / "run").model_.encoder.names
    in_use = pd.read_csv(tmp_path / "run/frontier.csv").query("model == 'incumbent'")
    assert in_use.gap.isna().all() and (in_use.accuracy > 0.95).all()
    assert "NAWB gap" in cli("audit", "run", "--methods", "nn") and "copy" in cli("compare", "run")


def test_a_boosters_file_on_the_command_line(cli, tmp_path):
    jobs = {"job": "category"}
    trees = lightgbm.LGBMClassifier(n_estimators=20, num_leaves=4, verbose=-1)
    trees.fit(X[[*READ, "job"]].astype(jobs), y).booster_.save_model(tmp_path / "in use.txt")
    for name, (rows, labels) in {"a": (X, y), "b": (X_val, y_val), "c": (X_test, y_test)}.items():
        rows.assign(status=labels).to_csv(tmp_path / f"{name}.csv", index=False)
    command = [
        "train", *LOANS_OVERRIDES, "dataset.path=a.csv", "dataset.val_path=b.csv",
        "dataset.test_path=c.csv", "incumbent=in use.txt", "epochs=2", "lambda_nawb=0",
        "methods=[gradient]", "max_bad_rate_rise=2", "output_dir=run",
    ]  # fmt: skip
    assert "2,500 train, 1,000 val, 1,500 test" in cli(*command)
    decided = pd.read_csv(tmp_path / "run/predictions.csv").query("lambda_nawb.isna()").decision
    assert (decided == (trees.predict(X_test[[*READ, "job"]].astype(jobs)) == "repaid")).all()
    assert set(pd.read_csv(tmp_path / "run/counterfactuals.csv").method) == {"spheres"}
    trees.booster_.save_model(tmp_path / "in use.txt", num_iteration=10)
    assert "other settings or data" in cli(*command, status=2)


def test_a_teacher_of_several_classes():
    grade = y.where(y == "repaid", np.where(X.debt > 0.35, "default", "late"))
    model = fairtrain.FairClassifier(
        **LOANS, **QUICK, incumbent=scorecard, threshold=560, lambda_nawb=0.2
    ).fit(X, grade)
    bad = model.predict(X_test) != "repaid"
    assert (bad == (scorecard(X_test) < 560)).mean() > 0.88
    assert ((model.predict(X_test) == "default") == (X_test.debt > 0.35))[bad].mean() > 0.85


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"incumbent": "points"}, "file or column 'points'"),
        ({"incumbent": scorecard}, "Give its cut-off as threshold"),
        ({"incumbent": scorecard, "threshold": 5}, "accepts everyone"),
        (
            {"incumbent": scorecard, "threshold": 560, "incumbent_accept": "below"},
            "worse than chance",
        ),
        ({"incumbent": lambda rows: scorecard(rows) > 560, "max_auc_drop": 1}, "gives no scores"),
        ({"impact_against": {"sex": "mail"}}, "Did you mean 'male'"),
        ({"incumbent_accept": "above"}, "need an incumbent"),
        ({"lambda_nawb": "best"}, "a number, a list or auto"),
    ],
)
def test_what_cannot_be_judged_is_refused(settings, message):
    with pytest.raises(FairtrainError, match=message):
        fairtrain.FairClassifier(**LOANS, **QUICK, **settings).fit(X[:600], y[:600])


@pytest.mark.parametrize(
    ("left", "worst", "lost", "verdict"),
    [
        ((0.5, 0.3, 0.8), 0.8, (0.4, 0.0, 0.9), "fairer alternative"),
        ((0.5, 0.3, 0.8), 0.8, (0.4, -0.3, 1.1), "too few rows"),
        ((0.5, 0.2, 1.1), 0.8, (0.4, 0.0, 0.9), "too few rows"),
        ((0.5, 0.3, 0.8), 0.8, (1.6, 1.1, 2.0), "none found"),
        ((1.0, 0.95, 1.05), 1.0, (0.1, 0.0, 0.2), "none found"),
        ((0.5, 0.3, 0.8), 1.3, (0.4, 0.0, 0.9), "none found"),  # everyone is worse off
        ((0.5, 0.3, 0.8), 1.02, (0.4, 0.0, 0.9), "too few rows"),  # nobody is shown to gain
        ((np.nan,) * 3, np.nan, (0.0, 0.0, 0.0), "too few rows"),
    ],
)
def test_the_three_verdicts(left, worst, lost, verdict):
    judgement = Judgement(
        Estimate(*left), {"sex": Estimate(*left)}, Estimate(worst, worst - 0.1, worst + 0.1),
        {"accuracy": Estimate(*lost)}, Estimate(0, -1, 1), {"accuracy": 1},
    )  # fmt: skip
    assert judgement.verdict == verdict


def test_an_outcome_that_the_test_rows_spell_their_own_way_is_refused():
    apart = APART | {"y_test": y_test.replace("repaid", "repaid.")}
    with pytest.raises(FairtrainError, match=r"'repaid\.' in .* none in training"):
        fairtrain.FairClassifier(**LOANS, incumbent=scorecard, threshold=560).fit(X, y, **apart)


def test_test_rows_that_were_trained_on_are_refused():
    with pytest.raises(FairtrainError, match="100% of the rows of X_test"):
        fairtrain.FairClassifier(**LOANS, incumbent=scorecard).fit(X, y, X_test=X, y_test=y)


def test_an_incumbent_that_was_fitted_on_the_test_rows_is_refused():
    forest = RandomForestClassifier(20, random_state=0).fit(X[READ], y)
    with pytest.raises(FairtrainError, match="probably fitted on those rows"):
        fairtrain.FairClassifier(**LOANS, incumbent=forest).fit(X, y)


def test_the_scale_of_the_weights_changes_no_copy():
    table = X[:800].assign(points=scorecard(X[:800]))
    first, second = (
        fairtrain.FairClassifier(**LOANS, **QUICK, incumbent="points", threshold=560, lambda_nawb=0)
        .fit(table, y[:800], np.full(800, weight))
        .predict_proba(table)
        for weight in (1, 1 / 800)
    )
    np.testing.assert_allclose(first, second, atol=1e-4)


def test_a_gap_that_grew_under_the_other_cost_is_no_fairer_alternative():
    def build_draws(gap, other_gap):
        figures = {("nn", "sex", "nawb_gap"): gap, ("nn", "sex", "nawb_worst"): gap}
        figures |= {("nn", "sex", "nawb_gap_range"): other_gap, ("", "", "approval_rate"): 0.5}
        figures |= {("nn", "", f"true_negative_distance{cost}"): 1 for cost in ("", "_range")}
        return {key: np.full(50, float(value)) for key, value in figures.items()}

    fell, grew = (
        Judgement.of(build_draws(1, other), build_draws(2, 2), ["nn"], ["sex"], {})
        for other in (1, 3)
    )
    assert (fell.verdict, grew.verdict) == ("fairer alternative", "none found")
    assert answer._describe_contrary(grew) == [
        "Against that, the gap by sex grew under the nn search at the range cost."
    ]


def bound(table, model, threshold=None, **columns):
    declared = Declaration.from_mapping(LOANS | columns)
    dataset = LabelledTable.build(table, y, declared)
    return IncumbentSpec(model, threshold).bound(
        dataset, table, declared, Settings(methods=["spheres"])
    )


def test_a_dropped_column_still_moves_for_the_incumbent_that_reads_it():
    with pytest.warns(FairtrainWarning, match="reads 'income', which"):
        dropped = bound(X, scorecard, 560, drop=["income", "owner"])
    whole = bound(X, scorecard, 560)
    rejected = np.flatnonzero(~whole.outcomes.accepted)[:30]
    own, theirs = (i.finder.find("spheres", i.rows[rejected]).distance for i in (dropped, whole))
    assert own.mean().item() == pytest.approx(theirs.mean().item(), rel=0.05)


@pytest.mark.parametrize("values", [(1, 0), (0, 1), ("approve", "decline"), (True, False)])
def test_a_column_of_decisions_has_no_auc(values):
    accepted = (scorecard(X) > 560).to_numpy()
    own = bound(X.assign(past=np.where(accepted, *values)), "past", drop=["past"]).outcomes
    assert (own.accepted == accepted).all() and own.score is None and own.ranking is None


def test_a_columns_threshold_is_in_its_own_terms():
    risk = 1 / (1 + np.exp((scorecard(X) - 560) / 50))
    own = bound(X.assign(risk=risk), "risk", 0.3, drop=["risk"]).outcomes
    assert (own.accepted == (risk < 0.3)).all()


@pytest.mark.parametrize(("after", "levels_down"), [((4, 3), True), ((3, 1.5), False)])
def test_a_gap_that_closes_from_below_is_named(after, levels_down):
    def draws(worst, best):
        figures = {("nn", "sex", "nawb_gap"): worst - best, ("nn", "sex", "nawb_worst"): worst}
        figures |= {("nn", "", "true_negative_distance"): 1, ("", "", "approval_rate"): 0.5}
        return {key: np.full(50, float(value)) for key, value in figures.items()}

    assert Judgement.of(draws(*after), draws(4, 1), ["nn"], ["sex"], {}).levels_down == levels_down
