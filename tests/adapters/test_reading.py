"""How a model's answers are read, and the models that are refused."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import polars
import pytest
import safetensors.torch
import torch
import xgboost
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from torch import nn

import fairtrain
from fairtrain import FairtrainError, FairtrainWarning
from tests.support import loans

COLUMNS = ["income", "debt", "sex"]
(TRAIN, Y_TRAIN), (X, Y) = ((X[COLUMNS], y) for X, y in (loans(), loans(300, seed=3)))


def audit(model, X=X, y=Y, **options):
    given = {"X_train": TRAIN, "y_train": Y_TRAIN, "desired": "repaid", "methods": ["nn"]}
    return fairtrain.audit(model, X, y, sensitive=["sex"], **given | options)


def rate(result):
    return result.overall.value["approval_rate"]


def points(rows):
    return 500 + 25 * (rows["income"] // 10_000)


def risk(rows):
    return 1 / (1 + np.exp((rows["income"] - 30_000) / 8000))


@pytest.mark.parametrize(
    ("score", "options", "owners", "words"),
    [
        (points, {}, points(X) >= 575, "at least 575"),
        (points, {"accept": "above"}, points(X) > 575, "above 575"),
        (lambda rows: 1150 - points(rows), {}, points(X) > 575, "below 575"),
        (lambda rows: 1150 - points(rows), {"accept": "at_most"}, points(X) >= 575, "at most 575"),
    ],
)
def test_a_score_on_any_scale_is_cut_where_its_owner_cuts_it(score, options, owners, words):
    result = audit(score, threshold=575, **options)
    assert (points(X) == 575).any() and rate(result) == pytest.approx(owners.mean())
    assert result.rule.endswith(f"the model's output is {words}.")
    assert result.overall.value["auc"] == pytest.approx(roc_auc_score(Y == "repaid", points(X)))
    assert "calibration_error" not in result.by_group


def test_the_chance_of_default_says_first_which_side_is_accepted(tmp_path):
    labels = {"y": (Y == "default") * 1, "y_train": (Y_TRAIN == "default") * 1, "desired": 0}
    lenient = audit(risk, threshold=0.2, **labels)
    assert str(lenient).startswith(
        f"Accepted: {(risk(X) < 0.8).mean():.1%} of the 300 rows, where the model's output is "
        "below 0.8."
    )
    owners = audit(risk, threshold=0.2, accept="below", **labels)
    assert rate(owners) == pytest.approx((risk(X) < 0.2).mean())
    assert "output is below 0.2" in (owners.save(tmp_path) / "report.html").read_text()


def test_an_approval_rate_is_set_on_any_scale():
    result = audit(lambda rows: -rows.income / 7, approval_rate=0.3)
    assert rate(result) == pytest.approx((X.income > TRAIN.income.quantile(0.7)).mean(), abs=0.004)


def test_probabilities_under_the_classes_names_are_read_by_name():
    result = audit(lambda rows: pd.DataFrame({"repaid": 1 - risk(rows), "default": risk(rows)}))
    assert rate(result) == pytest.approx((risk(X) < 0.5).mean())


def test_a_function_gets_the_kind_of_frame_and_the_dtypes_that_it_was_given():
    def own(table):
        frame = polars.from_pandas(table.assign(debt=table.debt.mask(table.index % 9 == 0)))
        income = polars.when(polars.col("income") % 11 > 0).then("income").cast(polars.Int32)
        sex = polars.col("sex").cast(polars.Enum(["male", "female"]))
        return frame.with_columns(income, sex, polars.col("debt").cast(polars.Float32))

    def model(rows):
        assert rows.schema == own(X).schema
        return rows["income"].fill_null(0) > 35_000

    result = audit(model, own(X), polars.Series(Y), X_train=own(TRAIN), methods=["nn", "spheres"])
    assert rate(result) == pytest.approx(model(own(X)).mean())
    assert (result.counterfactuals.income > 35_000).all()


class Chances(nn.Module):
    def forward(self, rows):
        assert rows.shape[1] == 2
        return {"logits": torch.sigmoid((rows[:, 0] - 30_000) / 8000 - rows[:, 1].nan_to_num(1))}


def test_a_module_is_handed_blanks_and_may_end_in_its_own_sigmoid():
    def gaps(table):
        return table.assign(debt=table.debt.mask(table.index % 3 == 0))

    result = audit(Chances(), gaps(X), X_train=gaps(TRAIN), methods=["gradient"])
    needed = 30_000 + 8000 * gaps(X).debt.fillna(1)
    assert rate(result) == pytest.approx((X.income > needed).mean())
    found = result.counterfactuals
    assert (found.income > 30_000 + 8000 * found.debt.fillna(1)).all()
    with pytest.raises(FairtrainError, match="gave NaN"):
        audit(nn.Linear(2, 1), gaps(X), X_train=gaps(TRAIN))


def test_a_module_of_whole_numbers_gets_them_and_the_searches_that_need_no_gradient():
    def banded(table):
        return table.assign(income=table.income // 10_000, debt=(table.debt * 5).astype(int))

    model = nn.Sequential(nn.Embedding(8, 1), nn.Flatten(), nn.Linear(2, 1))
    model[0].weight.data = torch.arange(8.0)[:, None]
    model[2].load_state_dict({"weight": torch.tensor([[1.0, -1]]), "bias": torch.tensor([-1.5])})
    result = audit(model, banded(X), X_train=banded(TRAIN), methods=["spheres"])
    assert rate(result) == pytest.approx((banded(X).eval("income - debt") > 1.5).mean())
    with pytest.raises(FairtrainError, match="needs a differentiable"):
        audit(model, banded(X), X_train=banded(TRAIN), methods=["gradient"])


def test_a_mixture_that_draws_lots_is_refused():
    def scaled(table):
        return table.assign(income=table.income / 1e4, sex=(table.sex == "male") * 1)

    y = (Y_TRAIN == "repaid") * 1
    mixture = ExponentiatedGradient(LogisticRegression(), DemographicParity(), max_iter=6)
    mixture.fit(scaled(TRAIN), y, sensitive_features=TRAIN.sex)
    with pytest.raises(FairtrainError, match="draws lots"):
        audit(mixture, scaled(TRAIN), y, X_train=scaled(TRAIN), y_train=y, desired=1)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda rows: rows.income > rows.income.mean(), {}, "own cells alone"),
        (lambda rows: rows.index % 2 == 0, {}, "own cells alone"),
        (lambda rows: np.random.default_rng(0).random(len(rows)), {}, "own cells alone"),
        (points, {}, "run from 500 to .* Give its cut-off as threshold"),
        (lambda rows: rows.income % 7 * 10, {"threshold": 25}, "high or a low score"),
        (risk, {"threshold": 575, "accept": "below"}, "gives probabilities, should be less than 1"),
        (lambda rows: rows.salary, {}, "raised AttributeError"),
        (lambda rows: (rows.income > 9) * 1 + (rows.income > 3e4), {}, "the classes are"),
        (nn.Linear(5, 1), {}, "fails on 'income', 'debt'.* under inputs"),
        (nn.Linear(2, 1), {"X_train": TRAIN[["debt", "income", "sex"]]}, "by their order"),
        (
            risk,
            {"y_train": Y_TRAIN.replace("repaid", "default"), "accept": "below"},
            "desired outcome, and there are",
        ),
    ],
)
def test_what_would_be_misread_is_refused(model, options, message):
    with pytest.raises(FairtrainError, match=message):
        audit(model, **options)


def test_codes_that_the_model_does_not_know_are_refused():
    codes = TRAIN.assign(branch=TRAIN.index % 3)
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    model.fit(codes[["branch"]].map("0{}".format), Y_TRAIN)
    with pytest.raises(FairtrainError, match="knows '00', '01', '02' in 'branch', but X holds 0"):
        audit(model, codes, Y_TRAIN, X_train=codes)


def test_a_wrong_side_that_the_user_states_is_warned_of():
    with pytest.warns(FairtrainWarning, match="worse than chance.*accept"):
        audit(risk, accept="above")


@pytest.mark.parametrize(
    ("name", "write", "words"),
    [
        ("model.bin", lambda path: path.write_bytes(pickle.dumps([1])), "is a pickle"),
        ("model.pt", lambda path: torch.save(nn.Linear(1, 1), path), "is a PyTorch file"),
        ("model.pmml", lambda path: path.write_text("<PMML version='4.4'/>"), "another kind"),
        ("model.json", lambda path: path.write_text('{"weights": [1, 2]}'), "another kind"),
        (
            "model.safetensors",
            lambda path: safetensors.torch.save_file({"w": torch.ones(2)}, path),
            "another program's",
        ),
    ],
)
def test_a_sound_file_of_another_kind_is_not_called_damaged(name, write, words, cli, tmp_path):
    write(tmp_path / name)
    for command in ("audit", "predict"):
        printed = cli(command, name, "rows.csv", status=2)
        assert words in printed and "damaged" not in printed


def test_without_outcomes_the_order_of_the_classes_is_not_guessed():
    def both(rows):
        return np.c_[risk(rows), 1 - risk(rows)]

    with pytest.raises(FairtrainError, match="which column is whose"):
        audit(both, y=None, y_train=None, methods=["spheres"])
    booster = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1)
    booster.fit(TRAIN[["income"]], np.where(Y_TRAIN == "repaid", 1, 2))
    with pytest.raises(FairtrainError, match="high or a low score"):
        audit(booster.booster_, y=None, y_train=None, desired=1, methods=["spheres"])


def test_a_code_that_xgboost_may_have_taken_for_a_blank_is_refused(tmp_path):
    def coded(table, y):
        return table.assign(income=table.income.mask((y == "repaid") & (table.index % 2), -999))

    train, y_train = coded(TRAIN, Y_TRAIN), (Y_TRAIN == "repaid") * 1
    model = xgboost.XGBClassifier(n_estimators=3, missing=-999).fit(train[["income"]], y_train)
    options = {"X_train": train, "y_train": y_train, "desired": 1, "missing": {"income": [-999]}}
    assert rate(audit(model, train, y_train, **options)) == model.predict(train[["income"]]).mean()
    model.save_model(tmp_path / "model.json")
    with pytest.raises(FairtrainError, match="does not record"):
        audit(tmp_path / "model.json", train, y_train, **options)


def test_an_exported_program_is_audited():
    layer = nn.Linear(2, 1).eval()
    layer.load_state_dict({"weight": torch.tensor([[1e-4, 0]]), "bias": torch.tensor([-3.00005])})
    shapes = [{0: torch.export.Dim("rows")}]
    program = torch.export.export(layer, (torch.zeros(3, 2),), dynamic_shapes=shapes)
    assert rate(audit(program)) == pytest.approx((X.income > 30_000).mean())
