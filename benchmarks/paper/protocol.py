"""How the paper splits and balances its rows, and the classifiers that it trains on them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from fairtrain import load_dataset

SEED = 54321
METHODS = ("nn", "mo", "rt", "cchvae")


def _forest(trees: int, depth: int, leaf: int, split: int) -> RandomForestClassifier:
    return RandomForestClassifier(
        trees, max_depth=depth, min_samples_leaf=leaf, min_samples_split=split
    )


# Tables 2 and 3, in the order of Table 1.
CLASSIFIERS = {
    "adult": _forest(100, depth=10, leaf=1, split=5),
    "kdd_census": _forest(100, depth=10, leaf=5, split=5),
    "german": MLPClassifier((100, 10), "relu", solver="sgd"),
    "dutch": _forest(50, depth=10, leaf=3, split=5),
    "bank": _forest(200, depth=10, leaf=1, split=2),
    "credit": MLPClassifier((50, 1), "tanh", solver="adam"),
    "compas": MLPClassifier((100, 10), "tanh", solver="adam"),
    "diabetes": MLPClassifier((100, 2), "logistic", solver="sgd"),
    "student": _forest(200, depth=2, leaf=5, split=2),
    "oulad": MLPClassifier((100, 10), "logistic", solver="sgd"),
    "law": MLPClassifier((50, 1), "tanh", solver="adam"),
}

# The paper prints only the winners. These values are those of the authors' search script.
_COSTS = [0.01, 0.1, 1, 10]
_TREE = {"max_depth": [2, 5, 10], "min_samples_split": [2, 5, 10], "min_samples_leaf": [1, 3, 5]}
_NETWORK = {
    "hidden_layer_sizes": [(a, b) for b in (1, 2, 5, 10) for a in (10, 20, 50, 100)],
    "activation": ["logistic", "tanh", "relu"],
    "solver": ["lbfgs", "sgd", "adam"],
}
GRIDS = [
    (SVC(), {"C": _COSTS, "kernel": ["linear", "rbf"]}),
    (SVC(kernel="poly"), {"C": _COSTS, "degree": [2, 3, 4, 5], "coef0": [0, 0.1, 1]}),
    (DecisionTreeClassifier(), _TREE),
    (MLPClassifier(), _NETWORK),
    (RandomForestClassifier(), {"n_estimators": [10, 20, 50, 100, 200], **_TREE}),
]
SEARCH_ROWS = 5000  # our own limit: an SVM's time is at least quadratic in the rows


# What stays fixed in this study. The built-in datasets hold more features fixed than the paper did.
FIXED = {
    "adult": ["native_country"],
    "kdd_census": ["age"],
    "german": ["age"],
    "dutch": ["country_of_birth"],
    "credit": ["age_group"],
    "compas": ["age"],
    "diabetes": ["race", "age_group"],
    "oulad": ["age_group"],
}
INCREASE_ONLY = {"dutch": ["age_group", "education_level"]}


def load(name: str) -> tuple[pd.DataFrame, pd.Series, dict[str, Any]]:
    """A dataset in the paper's set-up: the range cost, no directions, and only its own limits.

    German keeps the paper's wrong code book, and Diabetes its repeat stays and its deaths.
    """
    X, y, described = load_dataset(name, monotone=False, corrected=False)
    ordinal = described.get("ordinal", {})
    two_valued = [name for name, levels in ordinal.items() if len(levels) == 2]
    return (
        X,
        y,
        described
        | {
            "cost": "range",
            "derived": False,
            "fixed": FIXED.get(name, []),
            "increase_only": INCREASE_ONLY.get(name, described.get("increase_only", [])),
            "ordinal": {k: v for k, v in ordinal.items() if k not in two_valued},
            "categorical": [name for name in X if name in (*described["categorical"], *two_valued)],
        },
    )


def split(y: pd.Series) -> tuple[pd.Index, pd.Index]:
    """The training rows, cut to equal classes, and the test rows, left as they are."""
    train, test = train_test_split(y, train_size=0.7, random_state=SEED)
    size = train.value_counts().min() // 10 * 10
    classes = [rows.sample(size, random_state=SEED) for _, rows in train.groupby(train)]
    return pd.concat(classes).sample(frac=1, random_state=SEED).index, test.index


def pipeline(classifier: BaseEstimator, described: Mapping[str, Any]) -> Pipeline:
    """The paper's encoding of every feature, sensitive ones included, then ``classifier``."""
    ordinal = described.get("ordinal", {})
    ranks = OrdinalEncoder(categories=[list(levels) for levels in ordinal.values()])
    one_hot = OneHotEncoder(drop="if_binary", handle_unknown="ignore", sparse_output=False)
    encoding = make_column_transformer(
        (MinMaxScaler(clip=True), [*described.get("real", ()), *described.get("count", ())]),
        (make_pipeline(ranks, MinMaxScaler(clip=True)), list(ordinal)),
        (one_hot, list(described["categorical"])),
    )
    return make_pipeline(encoding, _seeded(classifier))


def search(X: pd.DataFrame, desired: pd.Series, described: Mapping[str, Any]) -> BaseEstimator:
    """The classifier of ``GRIDS`` with the best 5-fold F1 for the desired outcome."""
    encoded = pipeline(SVC(), described)[0].fit_transform(X)
    searches = [GridSearchCV(_seeded(model), grid, scoring="f1", cv=5) for model, grid in GRIDS]
    for one in searches:
        one.fit(encoded[:SEARCH_ROWS], desired.iloc[:SEARCH_ROWS])
        print(f"  F1 {one.best_score_:.3f}: {type(one.estimator).__name__} {one.best_params_}")
    return max(searches, key=lambda one: one.best_score_).best_estimator_


def _seeded(classifier: BaseEstimator) -> BaseEstimator:
    return clone(classifier).set_params(random_state=SEED)
