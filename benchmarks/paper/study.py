"""Train and audit a dataset's classifier, and set the result beside the published one."""

import time
import warnings
from pathlib import Path

import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from benchmarks.paper import protocol
from fairtrain import audit

PUBLISHED = Path(__file__).with_name("published.csv")
KEYS = ["dataset", "attribute", "group", "method"]
ESTIMATES = [f"{name}{end}" for name in ("fnr", "burden", "nawb") for end in ("", "_low", "_high")]


def measure(name: str, grid_search: bool) -> pd.DataFrame:
    """A row for each method and group of the dataset ``name``."""
    X, y, described = protocol.load(name)
    train, test = protocol.split(y)
    X_train, y_train = X.loc[train], y.loc[train]
    classifier = protocol.CLASSIFIERS[name]
    # The paper keeps scikit-learn's 200 epochs, converged or not.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if grid_search:
            classifier = protocol.search(X_train, y_train.isin(described["desired"]), described)
        model = protocol.pipeline(classifier, described).fit(X_train, y_train)
    start = time.perf_counter()
    result = audit(
        model,
        X.loc[test],
        y.loc[test],
        X_train=X_train,
        y_train=y_train,
        methods=protocol.METHODS,
        **described,
    )
    seconds = time.perf_counter() - start
    groups = result.by_group[["false_negatives", "found_share", "nawb_found_only", *ESTIMATES]]
    return groups.reset_index().assign(
        dataset=name,
        classifier=type(classifier).__name__,
        auc=result.overall["value"].get("auc", float("nan")),  # an SVM gives no probabilities
        audit_seconds=seconds,
    )


def beside_published(measured: pd.DataFrame) -> pd.DataFrame:
    """The paper's groups in the paper's order, with its figures as ``published_<metric>``."""
    wide = pd.read_csv(PUBLISHED, comment="#")
    published = pd.concat(
        wide[KEYS[:-1]].assign(
            method=method,
            published_false_negatives=wide["false_negatives"],
            published_fnr=wide["fnr"],
            published_burden=wide[f"burden_{method}"],
            published_nawb=wide[f"nawb_percent_{method}"] / 100,
        )
        for method in protocol.METHODS
    )
    return published.merge(measured, on=KEYS, validate="one_to_one")
