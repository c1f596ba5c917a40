"""Over generated schemas: counterfactuals are legal and accepted, and all ways to predict agree."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import fairtrain
from fairtrain.components import METHODS
from tests.support import short_fits

pytestmark = pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning")
N, GRADES = 400, ["none", "low", "mid", "high"]
KINDS = ("real", "tail", "count", "binary", "truth", "ordinal", "text", "codes", "dummies")


def generated(seed):
    """A table of six random kinds of column, with blanks; its labels; and random constraints."""
    rng = np.random.default_rng(seed)
    X, merit = pd.DataFrame({"group": rng.choice(["a", "b"], N)}), rng.logistic(size=N) / 2
    roles = ("fixed", "increase_only", "decrease_only", "higher_is_better", "lower_is_better")
    columns = {role: [] for role in (*roles, "categorical")} | {"bounds": {}, "ordinal": {}}
    for kind in np.roll(KINDS, -3 * seed)[:6].tolist():
        draw, sign = rng.normal(size=N), rng.choice([-1, 1])
        level, merit = np.digitize(draw, [-0.7, 0, 0.7]), merit + sign * draw
        cells = {
            "real": (draw * 10.0 ** rng.integers(-3, 5)).astype(rng.choice(["float32", "float64"])),
            "tail": np.exp(8 + draw).round(),
            "count": (3 * draw).round().astype("int16"),
            "binary": np.where(draw > 0, 36, 12),
            "truth": draw > 0,
            "ordinal": np.array(GRADES)[level],
            "codes": np.array([10, 30, 20, 40])[level],
        }.get(kind, np.array(["None of these", "b", "c", "d"])[level])
        if kind == "dummies":
            X = X.join(
                pd.get_dummies(cells, kind, drop_first=seed % 2, dtype=[bool, int][seed % 2])
            )
            continue
        X[kind] = pd.Series(cells).mask(rng.random(N) < 0.05 * rng.integers(2))
        if kind == "text" and seed % 2:
            X[kind] = X[kind].mask(X.index % 15 == 0).astype("category")
        if kind in ("text", "codes", "truth"):
            columns["categorical"].append(kind)
            continue
        if role := rng.choice([*roles[:3], "", "", ""]):
            columns[role].append(kind)
        if rng.random() < 0.5:
            columns[roles[3 + (sign < 0)]].append(kind)
        if kind == "ordinal":
            columns["ordinal"][kind] = GRADES
        elif kind != "binary" and rng.random() < 0.5:
            columns["bounds"][kind] = tuple(X[kind].quantile([0.1, 0.9]).tolist())
    y = pd.Series(np.where(merit > 0, "yes", "no"), name="outcome")
    return X, y, columns | {"sensitive": ["group"], "desired": "yes"}


def assert_legal(before, after, training, columns, directions):
    if len((spread := after.filter(like="dummies")).columns):
        assert set(spread.sum(axis=1)) <= set(training[spread.columns].sum(axis=1))
    for name, new in after.items():
        old, seen = before[name], training[name].dropna()
        moved = new.notna() & (new.astype(object) != old.astype(object))
        assert new.dtype == old.dtype and not (new.isna() & old.notna()).any(), name
        assert name not in columns["fixed"] or not moved.any(), name
        if name in ("real", "tail", "count"):
            low, high = columns["bounds"].get(name, (seen.min(), seen.max()))
            assert new[moved].astype(float).between(low, high).all(), name
            assert name == "real" or (new[moved] % 1 == 0).all(), name
        else:
            assert new[moved].isin(seen).all(), name
        if name in ("real", "tail", "count", "binary", "ordinal"):
            new, old = (
                c.map(GRADES.index, "ignore") if name == "ordinal" else c for c in (new, old)
            )
            rises, falls = (new > old).any(), (new < old).any()
            assert not (
                falls and (name in columns["increase_only"] or directions[name] == "higher")
            )
            assert not (rises and (name in columns["decrease_only"] or directions[name] == "lower"))


@pytest.fixture(scope="module", params=range(6))
def case(request):
    seed = request.param
    X, y, columns = generated(seed)
    chain = [{}, {"acf": True}, {"use_sensitive": True}, {"cost": "range"}][seed % 4]
    model = fairtrain.FairClassifier(
        **columns, **chain, epochs=5, searches=["nn"], learning_rate=0.02
    )
    with short_fits():
        return model.fit(X[:320], y[:320]), X, y, columns


def test_every_counterfactual_is_legal_and_accepted(case):
    model, X, _, columns = case
    results = {method: model.counterfactuals(X[350:], method) for method in METHODS}
    for result in results.values():
        assert (result.cf_distance >= results["exact"].cf_lower_bound - 1e-5).all()
        found = result.query("cf_found").filter(X.columns)
        people = X.loc[found.index]
        assert len(found) > 5 and (model.predict(people.assign(**found)) == "yes").all()
        assert_legal(people, found, X[:320], columns, model.directions_)


def test_so_is_every_one_of_the_same_model_as_a_black_box(case):
    model, X, y, columns = case
    result = fairtrain.audit(
        model.predict, X[320:], y[320:], X_train=X[:320], y_train=y[:320], **columns,
        methods=["nn", "cchvae"],
    )  # fmt: skip
    found = result.counterfactuals.query("cf_found").iloc[:, 2:]
    people = X.loc[found.index.get_level_values(1)].set_axis(found.index)
    assert len(found) > 4 and (model.predict(found) == "yes").all()
    assert_legal(people, found, X[:320], columns, result.directions)


def test_the_command_the_estimator_a_reloaded_model_and_onnx_agree(case, cli):
    model, X, *_ = case
    near = model.counterfactuals(X[320:]).iloc[:, :-2]  # these lie at the threshold
    pd.concat([X, X.loc[near.index].assign(**near)]).to_csv("rows.csv", index=False)
    rows = pd.read_csv("rows.csv")
    chances, decisions = model.predict_proba(rows)[:, 1], model.predict(rows) == "yes"
    np.testing.assert_allclose(chances[:N], model.predict_proba(X)[:, 1], atol=1e-5)
    np.testing.assert_array_equal(
        fairtrain.load(model.save("m")).predict_proba(rows)[:, 1], chances
    )
    cli("predict", "m", "rows.csv")
    cli("export", "m", "m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    feed = {
        column.name: rows[column.name].to_numpy(object if "string" in column.type else float)
        for column in session.get_inputs()
    }
    written = pd.read_csv("rows.predictions.csv")
    for score, decision in (session.run(None, feed)[:2], (written.score, written.decision)):
        np.testing.assert_allclose(score, chances, atol=1e-6)
        np.testing.assert_array_equal(decision, decisions)
