"""What is inferred from a table survives column order, one bad cell, codes and spelling."""

import lightgbm
import numpy as np
import pandas as pd
import pytest

import fairtrain
from fairtrain import FairtrainError
from fairtrain.data import link_finding
from fairtrain.data.declaration import Declaration
from fairtrain.data.inference import infer_schema
from fairtrain.data.splits import require_apart
from fairtrain.data.tables import read_table
from tests.support import LOANS, LOANS_OVERRIDES, loans

pytestmark = pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")


def generate_linked(seed, n=2000):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {name: rng.integers(100, 9000, n) for name in ("wage", "bonus", "debt", "score")}
    )
    return table.assign(
        total=table.wage + table.bonus,
        dti=(table.debt / table.wage).round(2),
        grade=np.array(["c", "b", "a"])[np.digitize(table.score, [3000, 6000])],
    )


def find_parts(table):
    features = infer_schema(table, Declaration(), use_sensitive=False).features
    return {feature.name: set(feature.parts) for feature in features if feature.formula}


@pytest.mark.parametrize("seed", range(5))
def test_derived_columns_are_found_in_any_order_despite_one_bad_cell(seed):
    table = generate_linked(seed).sample(frac=1, axis=1, random_state=seed)
    table.loc[0, "dti"] += 0.013
    table.loc[1, "total"] += 7
    table.loc[table.score.idxmin(), "grade"] = "a"
    expected = {"total": {"wage", "bonus"}, "dti": {"debt", "wage"}, "grade": {"score"}}
    assert find_parts(table) == expected


def test_sparse_columns_are_not_tested_in_full_against_each_other(monkeypatch):
    rng, calls = np.random.default_rng(0), []
    table = pd.DataFrame(rng.integers(1, 20, (5000, 40)) * (rng.random((5000, 40)) < 0.01))
    table = table.add_prefix("x").assign(total=lambda rows: rows.x0 + rows.x1)
    for name in ("_is_fitting", "find_bands"):
        function = getattr(link_finding, name)
        monkeypatch.setattr(link_finding, name, lambda *a, f=function: calls.append(1) or f(*a))
    assert find_parts(table) == {"total": {"x0", "x1"}} and len(calls) < 300


def test_a_derived_column_stays_in_its_training_range():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"limit": rng.integers(1000, 9000, 500)})
    table["available"] = (table.limit * rng.random(500)).astype(int)
    table["balance"] = table.limit - table.available
    reasons = fairtrain.explain(
        lambda rows: rows.available > 4000, table[:60], X_train=table, desired=1,
        derived={"balance": "limit - available"},
    )  # fmt: skip
    assert reasons.cf_found.all() and (reasons.balance >= 0).all()
    assert (reasons.balance == reasons.limit - reasons.available).all()


@pytest.mark.parametrize("codes", [(-9, -8, -7), (-1,), (-99,)])
def test_nobody_moves_into_an_undeclared_code(codes):
    rng = np.random.default_rng(0)
    counts = np.where(rng.random(600) < 0.15, rng.choice(codes, 600), rng.integers(25, size=600))
    table = pd.DataFrame({"late": counts, "pay": rng.random(600), "sex": np.arange(600) % 2})
    found = fairtrain.audit(
        lambda rows: rows.late + 1 < 2 * rows.pay, table[:80], X_train=table, desired=1,
        sensitive=["sex"], methods=["spheres", "cchvae"],
    ).counterfactuals.droplevel(0)  # fmt: skip
    assert (
        found.cf_found.any() and ((found.late >= 0) | (found.late == table.late[found.index])).all()
    )


def test_two_spellings_with_different_outcomes_are_not_merged_silently():
    X, y = loans()
    model = fairtrain.FairClassifier(**LOANS, lambda_nawb=0, epochs=1)
    with pytest.raises(FairtrainError, match="'rating' has 'Aa' and 'AA'"):
        model.fit(X.assign(rating=np.where(X.income > 40_000, "AA", "Aa")), y)
    model.fit(X.assign(job=X.job.where(X.index % 2 == 0, X.job.str.title())), y)
    assert len(model.model_.encoder.blocks[0].levels) == 5


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["83.70%", "5%", "", "-1.5 %"], [83.7, 5, np.nan, -1.5]),
        (['"$1,200"', '"$30.50"', "-$4", "n/a"], [1200, 30.5, -4, np.nan]),
        (["5%", "0.05", "7%", "8%"], "not every cell is a number in that unit"),
        (["$5", "€5", "$7", "$8"], "not every cell is a number in that unit"),
    ],
)
def test_a_whole_column_in_one_unit_is_numbers(tmp_path, cells, expected):
    (file := tmp_path / "t.csv").write_text("a,b\n" + "".join(f"{cell},1\n" for cell in cells))
    if isinstance(expected, str):
        with pytest.raises(FairtrainError, match=expected):
            read_table(file, expect=["a"])
    else:
        np.testing.assert_array_equal(read_table(file, expect=["a"]).a, expected)


def test_a_table_as_saved_by_pandas_gives_the_clean_model(cli):
    X, y = loans(500)
    table = X.assign(status=y, debt=(100 * X.debt).round(1))
    table.to_csv("clean.csv", index=False)
    saved = table.assign(debt=table.debt.map("{}%".format), income=table.income.map("${:,}".format))
    saved.to_csv("saved.csv")
    saved.rename(columns=str.upper).to_csv("upper.csv")
    for name, file in (("clean", "clean.csv"), ("saved", "upper.csv")):
        options = [f"dataset.path={name}.csv", "lambda_nawb=0", "epochs=1", f"output_dir={name}"]
        cli("train", *LOANS_OVERRIDES, *options)
        cli("predict", name, file, "-o", f"{name}.out.csv")
    clean, other = (pd.read_csv(f"{name}.out.csv").score for name in ("clean", "saved"))
    pd.testing.assert_series_equal(clean, other)
    model = fairtrain.FairClassifier(**LOANS, lambda_nawb=0, epochs=1).fit(X, y)
    assert (model.predict(X.rename(columns=str.upper)) == model.predict(X)).all()
    assert "percentages" in cli("predict", model.save("m.safetensors"), "saved.csv", status=2)


def test_repeated_rows_are_refused_whatever_their_index_but_coincidences_are_not():
    X, _ = loans()
    with pytest.raises(FairtrainError, match="100% of the rows of test"):
        require_apart([X, X.tail(300).reset_index(drop=True)], "test")
    for columns in (["sex"], ["sex", "job", "education", "owner"], ["income"]):
        assert require_apart([X[columns], loans(300, seed=1)[0][columns]], "test") is None


def test_files_for_another_librarys_model_may_differ_in_header_case_but_not_in_units(cli):
    X, y = loans(300)
    table = X[["income", "debt", "sex"]].rename(columns={"income": "Annual Income"})
    booster = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(table.iloc[:, :2], y)
    booster.booster_.save_model("m.txt")
    table.assign(status=y).rename(columns=str.upper).to_csv("train.csv")
    table.assign(debt=table.debt.map("{:.1%}".format)).to_csv("percent.csv")
    options = ["--train", "train.csv", "--target", "status", "--desired", "repaid"]
    assert "ANNUAL INCOME" in cli("explain", "m.txt", "train.csv", *options)
    assert "'debt' is in %" in cli("explain", "m.txt", "percent.csv", *options, status=2)
