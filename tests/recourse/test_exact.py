"""The exact search against enumeration and closed forms."""

from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import fairtrain
from fairtrain import FairtrainError
from fairtrain.recourse.searches import Exact, exact
from tests.support import mid_ranks

pytestmark = pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")
MOVABLE = {"pay": range(40), "debts": range(6), "bonus": range(4), "job": ["a", "b", "c"]}


def table(n, seed):
    """Small enough to enumerate: with a long tail, blanks, a category, a band and a sum."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "pay": np.r_[0, 39, rng.geometric(0.09, n - 2).clip(max=39)],
            "debts": pd.Series(rng.integers(6, size=n)).mask(rng.random(n) < 0.1),
            "bonus": rng.integers(4, size=n),
            "job": pd.Categorical(rng.choice(MOVABLE["job"], n)),
            "age": rng.integers(20, 60, n),
            "sex": rng.choice(["f", "m"], n),
        }
    )
    X = linked(X)
    merit = X.pay / 6 + X.band - 0.3 * (X.debts.fillna(4) - 2) ** 2 + (X.job == "b") + X.bonus / 2
    return X, (merit + (X.age - 55) / 6 > rng.logistic(size=n)) * 1


def linked(X):
    return X.assign(band=np.digitize(X.pay, [5, 12]), total=X.pay + X.bonus)


(TRAIN, Y_TRAIN), (X, Y) = table(600, 0), table(50, 1)
INPUTS = list(TRAIN.columns.drop("sex"))
COLUMNS = {"sensitive": ["sex"], "desired": 1, "fixed": ["age"], "either_way": ["debts", "bonus"]}
COLUMNS |= {"higher_is_better": ["pay"], "derived": {"band": "pay", "total": "pay + bonus"}}
LIMITS = {"step_size": {"pay": 3}, "largest_change": {"pay": 10, "debts": 1}}
LIMITS |= {"bounds": {"total": (None, 20)}, "cost_weights": {"job": 0.3}}


def encoded(last):
    encode = make_column_transformer(
        (OneHotEncoder(), ["job"]),
        (SimpleImputer(add_indicator=True), ["debts"]),
        remainder=StandardScaler(),
    )
    return make_pipeline(encode, last)


MODELS = {
    "linear": lambda: encoded(LogisticRegression()),
    "forest": lambda: encoded(RandomForestClassifier(6, max_depth=5, random_state=0)),
    "boosting": lambda: encoded(GradientBoostingClassifier(n_estimators=12, random_state=0)),
    "histograms": lambda: HistGradientBoostingClassifier(max_iter=10, max_leaf_nodes=8),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=8, max_depth=4, enable_categorical=True),
    "lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=12, num_leaves=8, verbose=-1),
}


def nearest_by_enumeration(model, person, cost, limits):
    """Infinite if no legal row is accepted."""
    options = {name: [*values] for name, values in MOVABLE.items()}
    options["pay"] = [pay for pay in options["pay"] if pay >= person.pay]
    options["debts"] += [np.nan] * pd.isna(person.debts)
    rows = linked(pd.DataFrame(product(*options.values()), columns=list(options)))
    rows = rows.assign(age=person.age).astype({"job": TRAIN.job.dtype})
    if limits:
        rise = rows.pay - person.pay
        is_legal = (rise % 3 == 0) & (rise <= 10) & ~((rows.debts - person.debts).abs() > 1)
        rows = rows[is_legal & (rows.total <= max(20, person.total))]
    switch, blank = (0.5, 0.5) if cost == "percentile" else (2**0.5, 1)
    squared = ((rows.job != person.job) * switch * (0.3 if limits else 1)) ** 2
    for name in ("pay", "debts", "bonus"):
        if pd.isna(person[name]):
            squared += rows[name].notna() * blank**2
        elif cost == "range":
            squared += ((rows[name] - person[name]) / np.ptp(TRAIN[name].dropna())) ** 2
        else:
            squared += np.square(
                mid_ranks(TRAIN[name], rows[name]) - mid_ranks(TRAIN[name], person[name])
            )
    return np.sqrt(squared[model.predict(rows[INPUTS]) == 1].to_numpy().min(initial=np.inf))


@pytest.fixture(autouse=True)
def no_head_start(monkeypatch, request):
    """Or a quick search that is already right would hide a programme that is wrong."""
    if "head_start" not in request.node.name:
        monkeypatch.setattr(exact.GradientSearch, "find", lambda *_: None)
        monkeypatch.setattr(exact.GrowingSpheres, "find", lambda *_: None)


@pytest.mark.parametrize(("cost", "limits"), [("percentile", {}), ("range", LIMITS)])
@pytest.mark.parametrize("kind", [*MODELS, "ours"])
def test_it_finds_and_proves_what_enumeration_does(kind, cost, limits):
    if kind == "ours":
        options = {"lambda_nawb": 0, "epochs": 15, "hidden": (12, 12), "learning_rate": 0.02}
        model = fairtrain.FairClassifier(**COLUMNS, **options).fit(TRAIN, Y_TRAIN)
    else:
        model = MODELS[kind]().fit(TRAIN[INPUTS], Y_TRAIN)
    found = fairtrain.audit(
        model, X, X_train=TRAIN, y_train=Y_TRAIN, methods=[Exact(tolerance=1e-3)], cost=cost,
        **COLUMNS, **limits,
    ).counterfactuals.loc["exact"]  # fmt: skip
    truth = np.array([nearest_by_enumeration(model, X.loc[i], cost, limits) for i in found.index])
    has_way = np.isfinite(truth)
    assert has_way.sum() > 8 and found.cf_status.tolist() == [
        "optimal" if own else "no recourse" for own in has_way
    ]
    found, truth = found[has_way], truth[has_way]
    slack = 0.01 if kind == "ours" and cost == "percentile" else 1e-5  # it pools its ranks
    np.testing.assert_allclose(found.cf_distance, truth, rtol=1e-3, atol=slack)
    assert (found.cf_lower_bound <= truth + slack).all() and model.predict(found[INPUTS]).all()


@pytest.mark.parametrize("cost", ["range", "percentile"])
def test_real_numbers_against_a_fine_grid(cost):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.lognormal(size=400), "b": rng.normal(size=400)})
    y = (np.log(rows.a) + rows.b > rng.logistic(size=400)) * 1
    grid = pd.DataFrame(
        product(*(np.quantile(rows[n], np.linspace(0, 1, 500)) for n in rows)), columns=["a", "b"]
    )
    for model in (LogisticRegression(), MODELS["lightgbm"](), MODELS["xgboost"]()):
        accepted = grid[model.fit(rows, y).predict(grid) == 1]
        found = fairtrain.audit(
            model, rows[:25].assign(g=np.arange(25) % 2), X_train=rows, sensitive=["g"], desired=1,
            methods=["exact"], cost=cost, monotone=False, bounds={"a": (None, rows.a.max())},
        ).counterfactuals.loc["exact"]  # fmt: skip

        def positions(own):
            if cost == "range":
                return (own / np.ptp(rows, axis=0)).to_numpy()
            return np.stack([mid_ranks(rows[name], own[name]) for name in rows], 1)

        ways = positions(accepted) - positions(rows.loc[found.index])[:, None]
        on_grid = np.linalg.norm(ways, axis=2).min(1)
        assert set(found.cf_status) == {"optimal"} and (found.cf_lower_bound <= on_grid).all()
        assert (found.cf_distance <= 1.01 * on_grid).all() and model.predict(
            found[["a", "b"]]
        ).all()
        assert np.mean(on_grid - found.cf_distance) < 0.01


def test_with_a_head_start_bounds_enclose_nawb_and_the_report_says_so(tmp_path):
    model = MODELS["lightgbm"]().fit(TRAIN[INPUTS], Y_TRAIN)

    def audit(method):
        options = {"X_train": TRAIN, "y_train": Y_TRAIN, "methods": ["nn", method]}
        return fairtrain.audit(model, TRAIN[:150], Y_TRAIN[:150], **COLUMNS, **options)

    result, hurried = audit("exact"), audit(Exact(time_limit=1e-9))
    groups, gap = result.by_group.loc["exact"], result.by_attribute.loc["exact", "sex"]
    assert (groups.nawb_upper_bound <= 1.0101 * groups.nawb_lower_bound).all()
    assert gap.nawb_gap_lower_bound <= gap.nawb_gap <= gap.nawb_gap_upper_bound
    distances = result.counterfactuals.cf_distance.groupby("method").mean()
    excess = result.by_method.loc["nn"]
    assert excess.excess_lower_bound == pytest.approx(distances["nn"] / distances["exact"] - 1)
    assert "bounded" in set(hurried.counterfactuals.cf_status)
    loose = hurried.by_group.loc["exact"]
    assert (loose.nawb_lower_bound <= groups.nawb).all() and (
        groups.nawb <= 1.01 * loose.nawb
    ).all()
    page = (result.save(tmp_path) / "report.html").read_text()
    assert "exact settled 100.0%" in page and "What is proven" in page


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (KNeighborsClassifier(), {}, "it is a KNeighborsClassifier"),
        (make_pipeline(PolynomialFeatures(), LogisticRegression()), {}, "has a PolynomialFeatures"),
        (
            LogisticRegression(),
            {"derived": {"share": "bonus / age"}},
            "'share', which is bonus / age",
        ),
    ],
)
def test_what_cannot_be_proven_is_refused_by_name(model, options, message):
    rows = TRAIN[["bonus", "age"]].assign(share=TRAIN.bonus / TRAIN.age)
    options = {"derived": False, "sensitive": ["sex"], "desired": 1, "methods": ["exact"]} | options
    with pytest.raises(FairtrainError, match=message):
        fairtrain.audit(
            model.fit(rows, Y_TRAIN), rows.assign(sex=TRAIN.sex), Y_TRAIN, X_train=rows, **options
        )
