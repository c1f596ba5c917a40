"""Derived columns follow their parts; step sizes and largest changes; rules as groups."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier

import fairtrain
from fairtrain import FairClassifier, FairtrainError, FairtrainWarning
from fairtrain.components import QUICK_METHODS
from fairtrain.data.conditions import evaluate_condition
from fairtrain.data.declaration import Declaration
from fairtrain.data.inference import infer_schema
from fairtrain.recourse.margin import compute_value_and_gradient
from tests.support import LOANS_OVERRIDES, mid_ranks, short_fits

GRADES = np.array(["low", "mid", "high"])


def follow(X):
    return X.assign(ratio=X.debt / X.income, grade=GRADES[np.digitize(X.years, [4, 9])])


def applicants(n=900, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.integers(15_000, 80_000, n),
            "debt": rng.integers(0, 30_000, n),
            "years": rng.integers(13, size=n),
            "age": rng.integers(20, 70, n),
            "sex": rng.choice(["f", "m"], n),
        }
    )
    X = follow(X)
    merit = 2 - 7 * X.ratio + (X.grade == "high") + X.years / 10
    return X, pd.Series(np.where(merit > rng.logistic(size=n), "repaid", "default"), name="status")


X, Y = applicants()
COLUMNS = {"sensitive": ["sex"], "desired": "repaid", "fixed": ["age"]}
DERIVED = {"derived": {"ratio": "debt / income", "grade": "years"}}


@pytest.fixture(scope="module")
def model():
    with (
        short_fits(),
        pytest.warns(FairtrainWarning, match="'ratio' is debt / income"),
    ):
        return FairClassifier(**COLUMNS, epochs=8, learning_rate=0.01, cost="percentile").fit(X, Y)


def assert_followed(found, predict):
    rows = found[found.cf_found].filter(X.columns)
    assert len(rows) > 0.7 * len(found)
    np.testing.assert_allclose(rows.ratio, follow(rows).ratio, rtol=1e-12)
    assert rows.grade.tolist() == follow(rows).grade.tolist()
    assert (predict(follow(rows)) == "repaid").all()


@pytest.mark.parametrize("method", QUICK_METHODS)
def test_every_search_moves_the_parts_and_charges_for_them_alone(model, method, tmp_path):
    found = fairtrain.load(model.save(tmp_path, include_pool=True)).counterfactuals(X[:80], method)
    assert_followed(found, model.predict)
    found = found[found.cf_found]
    shifts = [
        mid_ranks(X[name], found[name]) - mid_ranks(X[name], X[name][found.index])
        for name in ("income", "debt", "years")
    ]
    np.testing.assert_allclose(found.cf_distance, np.linalg.norm(shifts, axis=0), atol=0.01)


def test_a_direction_holds_for_the_whole_effect(model):
    directions = [model.directions_[name] for name in ("income", "debt", "ratio", "grade")]
    assert directions == ["higher", "lower", "lower", "higher"]
    before = model.predict_proba(X)[:, 1]
    for better in ({"income": X.income + 3000}, {"debt": X.debt // 2}, {"years": X.years + 2}):
        assert (model.predict_proba(follow(X.assign(**better)))[:, 1] >= before - 1e-9).all()


def test_a_product_of_opposite_directions_is_kept_from_the_network():
    table = X[["income", "debt", "sex"]].assign(both=X.income * X.debt)
    options = {"higher_is_better": ["income"], "lower_is_better": ["debt"], "lambda_nawb": 0}
    options |= {"sensitive": ["sex"], "desired": "repaid", "derived": {"both": "income * debt"}}
    with pytest.warns(FairtrainWarning, match="does not read 'both'"):
        model = FairClassifier(**options, epochs=1).fit(table, Y)
    assert (model.predict_proba(table) == model.predict_proba(table.assign(both=0))).all()


def test_the_gradient_is_that_of_the_whole_effect(model):
    own = model.model_
    space, rows = (
        own.space.to(torch.device("cpu"), torch.float64),
        own.encoder.encode(X[:20], dtype=float),
    )
    people = torch.from_numpy(rows)

    def margin(points):
        return points @ torch.arange(1.0, points.shape[1] + 1).double()

    _, slopes = compute_value_and_gradient(space.links.through(margin), people)
    nudged = space.links.follow(people + 1e-4 * torch.eye(rows.shape[1])[1].double(), people)
    exact = model.model_.encoder.encode(follow(X[:20].assign(debt=X.debt + 1)), dtype=float)
    per_unit = (margin(torch.from_numpy(exact)) - margin(people)) * own.encoder.scalars[1].span
    np.testing.assert_allclose(slopes[:, 1], per_unit, rtol=1e-6)
    assert (nudged != people).sum(1).eq(2).all() and not slopes[
        :, own.encoder.slices["ratio"]
    ].any()


def test_a_foreign_model_is_asked_only_about_rows_that_add_up():
    inputs = ["income", "debt", "ratio"]
    trees = HistGradientBoostingClassifier(max_iter=15).fit(X[inputs], Y)

    def predict(rows):
        np.testing.assert_allclose(rows.ratio, rows.debt / rows.income, rtol=1e-6)
        return trees.predict(rows[inputs])

    options = {
        "X_train": X,
        "y_train": Y,
        "methods": ["nn", "spheres"],
        "lower_is_better": ["ratio"],
    }
    result = fairtrain.audit(predict, X[:150], Y[:150], **COLUMNS, **DERIVED, **options)
    assert_followed(result.counterfactuals, predict)
    assert (result.directions["income"], result.directions["debt"]) == ("higher", "lower")
    assert "ratio = debt / income; grade = a banding of years" in str(result)


@pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")
def test_which_links_are_found():
    rng = np.random.default_rng(0)
    a, b, c, d = (pd.Series(rng.integers(100, 9000, 300)) for _ in range(4))
    table = pd.DataFrame(
        {
            "share": (100 * a / b).round(1), "a": a, "annual pay": b.mask(a % 9 == 0), "c": c,
            "d": d, "net": c - d, "near": a + c + rng.integers(2, size=300), "area": a * d,
            "is_large": d > 5000, "noise": rng.integers(3, size=300), "rare": (a % 97 == 0) * 1,
        }
    )  # fmt: skip

    def found(**declared):
        schema = infer_schema(table, Declaration.from_mapping(declared), False)
        return {feature.name: feature.formula for feature in schema.features if feature.formula}

    links = {"share": "100 * a / `annual pay`", "net": "c - d", "area": "a * d", "is_large": "d"}
    assert found() == links and found(derived=False) == {}
    assert "area" not in found(derived={"area": None})
    assert found(fixed=["net"])["c"] == "d + net"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"derived": {"ratio": "__import__('os').getcwd()"}}, "no feature, for the formula"),
        ({"derived": {"ratio": "debt.real / income"}}, "may hold only columns, numbers"),
        ({"derived": {"ratio": "debt ** 9 ** 9"}}, "may hold only"),
        ({"derived": {"ratio": "debt / "}}, "Cannot read the formula"),
        ({"derived": {"ratio": "income / debt"}}, "differs from income / debt in"),
        ({"derived": {"ratio": "debt / income", "debt": "ratio * income"}}, "in a circle"),
        ({"derived": {"grade": "age"}}, "or a banding in which"),
        (DERIVED | {"lower_is_better": ["ratio", "income"]}, "contradict each other"),
        (DERIVED | {"cost_weights": {"ratio": 2}}, "costs nothing"),
        (DERIVED | {"step_size": {"income": 0.5}}, "must be a multiple of 1"),
        (DERIVED | {"largest_change": {"debt": -5}}, "one number above 0"),
        (DERIVED | {"sensitive": ["age >= old"]}, "no column 'old'"),
    ],
)
def test_bad_declarations_are_named(options, message):
    with pytest.raises(FairtrainError, match=message):
        FairClassifier(**COLUMNS | options, epochs=1).fit(X, Y)


def test_steps_and_largest_changes_hold_under_every_search(model):
    limits = {
        "step_size": {"income": 2500, "years": 2},
        "largest_change": {"debt": 4000, "income": 9000},
    }
    found = fairtrain.audit(
        model, X[:200], Y[:200], **limits, bounds={"ratio": (0.1, None)}
    ).counterfactuals
    found = found[found.cf_found]
    people = X.loc[found.index.get_level_values(1)].set_axis(found.index)
    assert found.index.unique("method").size == 7 and (model.predict(found) == "repaid").all()
    assert set(found.income - people.income) == {0, 2500, 5000, 7500}
    assert not ((found.years - people.years) % 2).any() and (people.debt - found.debt).max() == 4000
    assert (found.ratio >= people.ratio.clip(upper=0.1) - 1e-5).all()


@pytest.mark.parametrize(
    "rule",
    [
        'sex == "f" and age >= 50',
        "`annual ``pay` < -0.5 or ratio.isna()",
        "flag == True and grade != 'mid' and ratio.notna() and debt != -9",
    ],
)
def test_a_rule_holds_where_query_says(rule):
    table = X.assign(flag=X.age > 30, ratio=X.ratio.mask(X.index % 5 == 0))
    table["annual `pay"] = X.ratio - 1
    assert table.index[evaluate_condition(rule, table)].equals(table.query(rule).index)


def test_a_run_trains_against_a_rule_and_writes_its_links(cli):
    X.assign(status=Y).to_csv("loans.csv", index=False)
    rule = 'grade == "low" and age >= 50'
    job = ["epochs=2", "methods=[nn]", "searches=[nn]"]
    printed = cli(
        "train", *LOANS_OVERRIDES, "dataset.path=loans.csv", f"dataset.sensitive=[sex,'{rule}']",
        "dataset.derived=[[ratio,debt/income]]", "dataset.step_size=[[income,500]]", *job,
        "output_dir=a",
    )  # fmt: skip
    assert "ratio = debt/income; grade = a banding of years" in " ".join(printed.split())
    groups = pd.read_csv("a/predictions.csv")
    assert (groups[rule] == "yes").equals(
        pd.Series(groups.row.isin(X.query(rule).index), name=rule)
    )
    assert "in every row" not in cli("train", "dataset=a/dataset.yaml", *job, "output_dir=b")
    assert pd.read_csv("a/metrics.csv").equals(pd.read_csv("b/metrics.csv"))
    assert rule in cli("audit", "a", "loans.csv", "--methods", "gradient")


@pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")
@pytest.mark.parametrize("method", ["gradient", "spheres"])
def test_a_search_stays_near_the_optimum_where_a_derived_columns_range_binds(method):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((400, 3)), columns=["limit", "available", "pay"])
    table = table.assign(available=table.available * table.limit, sex=np.arange(400) % 2)
    table["balance"] = table.limit - table.available
    module = torch.nn.Linear(4, 1)
    module.load_state_dict({"weight": torch.tensor([[0.0, 8, 1, 0]]), "bias": torch.tensor([-5.0])})
    distances = fairtrain.audit(
        module, table[:40], X_train=table, sensitive=["sex"], desired=1, cost="range",
        derived={"balance": "limit - available"}, methods=[method, "exact"], monotone=False,
    ).counterfactuals.groupby("method").cf_distance.mean()  # fmt: skip
    assert distances[method] < 1.05 * distances["exact"]
