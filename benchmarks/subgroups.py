"""How often ``subgroups()`` finds what is not there, and what is: python -m benchmarks.subgroups

Decisions and distances are simulated, so that the truth is known. Times are of real audits.
"""

import argparse
import time

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairtrain
from benchmarks.markdown import markdown
from fairtrain.metrics.classification import Cohort
from fairtrain.metrics.subgroups.columns import iterate_conditions
from fairtrain.metrics.subgroups.discovery import discover

ROWS, DESIRED_SHARE, FNR = 10_000, 0.6, 0.2
SKEW = 0.75  # the standard deviation of a log distance
NO_RECOURSE = 50  # times the mean distance
PLANTED = 'region == "east" and age >= 50'  # a fifth of a quarter of the rows
INPUTS = ("income", "debt", "job", "owns")
SAME_ROWS = 0.5  # the Jaccard index from which a rule counts as the planted one
HEAVY = {"skew": 1.5, "lost": 0.02}
NO_EFFECT = {
    "plain": {},
    "1,000 rows": {"rows": 1000},
    "heavy tail, 2% with no recourse": HEAVY,
    "uneven weights": {"weight_skew": 1.0},
    "a quarter of the FNR, four times the burden": {"fnr": 0.25, "burden": 4.0},
}
BOTH = {"fnr": 3**0.5, "burden": 3**0.5}
EFFECT = {
    "by FNR": {"fnr": 3.0},
    "by both": BOTH,
    "by burden": {"burden": 3.0},
    "by both, and low incomes are rejected": BOTH | {"slope": 1.0},
    "by both, uneven weights": BOTH | {"weight_skew": 1.0},
    "by both, heavy tail, 2% with no recourse": BOTH | HEAVY,
}


def people(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    columns = {
        "sex": rng.choice(["F", "M"], rows),
        "region": rng.choice(["north", "east", "south", "west", "centre"], rows),
        "age": rng.integers(20, 60, rows),
        "income": rng.lognormal(10, 0.6, rows).round(2),
        "debt": np.where(rng.random(rows) < 0.1, np.nan, rng.exponential(5000, rows)),
        "job": rng.choice(list("abcdefgh"), rows),
        "owns": rng.random(rows) < 0.4,
    }
    return pd.DataFrame(columns)


def trial(
    rng: np.random.Generator,
    rows: int = ROWS,
    fnr: float = 1.0,
    burden: float = 1.0,
    skew: float = SKEW,
    lost: float = 0.0,
    weight_skew: float = 0.0,
    slope: float = 0.0,
) -> dict[str, float]:
    """One table, in which the planted rows have ``fnr`` and ``burden`` times the others'."""
    table = people(rng, rows)
    planted = table.eval(PLANTED).to_numpy()
    poverty = 1 + slope * (1 - 2 * table.income.rank(pct=True).to_numpy())
    chance, scale = FNR * poverty * np.where(planted, fnr, 1), np.where(planted, burden, 1)
    distance = scale * rng.lognormal(-(skew**2) / 2, skew, rows)
    distance[rng.random(rows) < lost] = NO_RECOURSE
    desired, weights = rng.random(rows) < DESIRED_SHARE, rng.lognormal(0, weight_skew, rows)
    distance[~desired | (rng.random(rows) > chance)] = np.nan
    cohort = Cohort(desired, [], int(rng.integers(2**32)), resamples=0, weights=weights)
    conditions = list(iterate_conditions(table, [], [], weights))
    rules, inside = discover(table, cohort, distance, conditions, 1, INPUTS)
    same = (inside & planted).sum(1) / (inside | planted).sum(1) >= SAME_ROWS
    truth = inside @ (chance * ((1 - lost) * scale + lost * NO_RECOURSE)) / inside.sum(1)
    covers = (rules.nawb_low <= truth) & (truth <= rules.nawb_high)
    return {
        "any rule": len(rules) > 0,
        "found": same.any(),
        "word for word": PLANTED in set(rules.rule),
        "names an idle column": rules.rule.str.contains("sex|debt|job|owns").any(),
        "interval covers": covers[same].mean(),
        "reported / true NAWB": (rules.nawb / truth)[same].mean(),
    }


def simulate(cases: dict[str, dict], tables: int, seed: int) -> pd.DataFrame:
    means = {}
    for place, (name, case) in enumerate(cases.items()):
        rng = np.random.default_rng([seed, place])
        means[name] = pd.DataFrame(trial(rng, **case) for _ in range(tables)).mean()
    return pd.DataFrame(means).T


def timed(name: str) -> dict[str, float]:
    """For a logistic regression, audited on half of the dataset."""
    X, y, columns = fairtrain.load_dataset(name)
    X_train, X, y_train, y = train_test_split(X, y, test_size=0.5, random_state=0)
    inputs = X.drop(columns=list(columns["sensitive"]))
    numbers = list(inputs.select_dtypes("number"))
    encoder = make_column_transformer(
        (StandardScaler(), numbers),
        (OneHotEncoder(handle_unknown="ignore"), list(inputs.drop(columns=numbers))),
    )
    model = make_pipeline(encoder, LogisticRegression()).fit(X_train[list(inputs)], y_train)
    audit = fairtrain.audit(model, X, y, X_train=X_train, y_train=y_train, methods="nn", **columns)
    start = time.process_time()
    rules = audit.subgroups()
    return {"rows": f"{len(X):,}", "rules": len(rules), "CPU seconds": time.process_time() - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=200, help="half as many have an effect")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    empty = simulate(NO_EFFECT, arguments.tables, arguments.seed)[["any rule"]]
    planted = simulate(EFFECT, arguments.tables // 2, arguments.seed + 1)
    times = pd.DataFrame({name: timed(name) for name in ("compas", "adult")}).T
    print(*map(markdown, (empty, planted, times)), sep="\n\n")


if __name__ == "__main__":
    main()
