"""How near a copy comes to tuned boosted trees with the same directions, and what is gained."""

import warnings
from functools import partial
from itertools import product
from typing import Any

import pandas as pd
from lightgbm import LGBMClassifier, early_stopping
from sklearn.compose import make_column_transformer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

import fairtrain
from benchmarks import raw_credit
from benchmarks.cache import measure_all
from benchmarks.markdown import markdown
from fairtrain.metrics.gain import average_over_methods

SPLITS = 5
LEAVES, LEAST_ROWS = (6, 12, 24, 48), (20, 100)


def tuned_trees(data: fairtrain.FairDataModule) -> Pipeline:
    """They read what our network reads. The least log loss on a fifth of the training rows wins."""
    features = [column.feature for column in data.encoder.features if column.feature.is_read]
    numbers, ordinals, categories = (
        [feature for feature in features if feature.kind in kinds]
        for kinds in (("real", "count"), ("ordinal",), ("categorical",))
    )
    encoder = make_column_transformer(
        ("passthrough", [f.name for f in numbers]),
        (OrdinalEncoder(categories=[list(f.order) for f in ordinals]), [f.name for f in ordinals]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), [f.name for f in categories]),
    )
    X, y = data.split("train")
    rows = encoder.fit_transform(X)
    way = (
        1 if data.dataset.labels.wanted(pd.Series([y.max()]))[0] else -1
    )  # of the class they score
    signs = [way * feature.sign for feature in (*numbers, *ordinals)]
    signs += [0] * (rows.shape[1] - len(signs))
    fit, check, y_fit, y_check = train_test_split(rows, y, test_size=0.2, random_state=0)
    trees = partial(
        LGBMClassifier, monotone_constraints=signs, colsample_bytree=0.7, n_jobs=1, verbose=-1
    )
    trials = [
        trees(num_leaves=leaves, min_child_samples=least, n_estimators=1000).fit(
            fit, y_fit, eval_set=[(check, y_check)], callbacks=[early_stopping(30, verbose=False)]
        )
        for leaves, least in product(LEAVES, LEAST_ROWS)
    ]
    best = min(trials, key=lambda trial: trial.best_score_["valid_0"]["binary_logloss"])
    return make_pipeline(encoder, best.set_params(n_estimators=best.best_iteration_).fit(rows, y))


def review(name: str, seed: int) -> fairtrain.Review:
    X, y, columns = raw_credit.load() if name == "raw_credit" else fairtrain.load_dataset(name)
    data = fairtrain.FairDataModule(X, y, **columns, random_state=seed)
    (X_val, y_val), (X_test, y_test) = data.split("val"), data.split("test")
    model = fairtrain.FairClassifier(
        **columns, incumbent=tuned_trees(data), max_accuracy_drop=1, random_state=seed
    )
    model.fit(*data.split("train"), X_val=X_val, y_val=y_val, X_test=X_test, y_test=y_test)
    return model.review_


def measure(name: str) -> dict[str, Any]:
    reviews = [review(name, seed) for seed in range(SPLITS)]
    rows = pd.concat([own.frontier for own in reviews]).query("split == 'test'")
    trees, copy, chosen = (
        rows[among] for among in (rows.model == "incumbent", rows.lambda_nawb == 0, rows.chosen)
    )
    copy = copy[copy.model != "control"]

    def change(own: pd.DataFrame) -> str:
        points = 100 * own[own.method == ""].accuracy_change
        return f"{points.mean():+.2f} ± {points.sem():.2f}"

    def gains(own: pd.DataFrame) -> dict[str, float]:
        after, before = (
            r[r.method != ""].groupby("method")[["gap", "resistance"]].mean() for r in (own, trees)
        )
        pooled = average_over_methods(
            *(c.to_numpy()[:, None] for c in (after.gap, before.gap, after.resistance))
        )
        return {key: value.item() for key, value in pooled.items()}

    verdicts = pd.Series([own.verdict for own in reviews]).value_counts()
    return {
        "LightGBM's accuracy, %": 100 * trees.accuracy.mean(),
        "The copy's change, points": change(copy),
        "The copy's net gap left": gains(copy)["net_gap_left"],
        "The chosen model's change, points": change(chosen),
        "Its net gap left": gains(chosen)["net_gap_left"],
        "Its resistance": gains(chosen)["resistance"],
        "Verdicts": ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cases = {name: partial(measure, name) for name in ("adult", "raw_credit", "bank")}
    print(markdown(pd.DataFrame(measure_all("incumbent", cases)), "{:.2f}"))
