"""Each way to shrink a gap without helping anyone, and the guard against it.

Where it can, a test also trains without the guard, to show that the cheat is there to be had.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import fairtrain
from fairtrain.data.dataset import LabelledTable
from fairtrain.data.declaration import Declaration
from fairtrain.deploy.model import Model
from fairtrain.evaluation.evaluator import ACCURACY
from fairtrain.metrics.choice import compute_accuracy_budget
from fairtrain.training import operating_point, selection
from fairtrain.training.settings import Settings
from tests.support import EDUCATION, LOANS, encode, generated, loans, trainer

pytestmark = [
    pytest.mark.full_fits,
    pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning"),
]


def largest_fall(model, X, columns, desired):
    """The most that any row's score falls when one of its features gets better."""

    def scores(table):
        return model.predict_proba(table) @ np.isin(model.classes_, desired)

    worst = 0
    for sign, role in ((1, "higher_is_better"), (-1, "lower_is_better")):
        for name in columns[role]:
            values = (
                EDUCATION if name == "education" else np.linspace(-2, 2, 9) * X[name].abs().max()
            )
            rising = np.stack([scores(X.assign(**{name: value})) for value in values[::sign]])
            worst = max(worst, -np.diff(rising, axis=0).min())
    return worst


@pytest.mark.parametrize(
    ("seed", "params"),
    [
        (0, {}),
        (1, {"acf": True}),
        (2, {"desired": ["yes", "early"]}),
        (3, {"hidden": (7, 5, 3), "use_sensitive": True}),
        (4, {"hidden": (), "lambda_nawb": 0}),
        (5, {"lambda_nawb": 0, "reweight": True}),
    ],
)
def test_trained_networks_are_monotone_on_generated_tables(seed, params):
    X, y, columns = generated(seed)
    if "desired" in params:
        y = y.mask(X.job == "nurse", y.map({"yes": "early", "no": "late"}))
    settings = {"epochs": 8, "lambda_nawb": 3, "searches": ["gradient"], "learning_rate": 0.02}
    model = fairtrain.FairClassifier(**columns | settings | params).fit(X, y)
    assert largest_fall(model, X[:200], columns, model.desired) < 1e-12
    plain = fairtrain.FairClassifier(**columns | settings | params | {"lambda_nawb": 0}).fit(X, y)
    rate, expected = (np.isin(m.predict(X), model.desired).mean() for m in (model, plain))
    assert 0.1 < expected < 0.9 and rate == pytest.approx(expected, abs=0.03)
    assert fairtrain.audit(model, X, y, methods=["nn"]).overall.value["reversal_share"] == 0


def test_without_directions_the_same_table_rewards_a_worse_value():
    X, y, columns = generated(0)
    free = columns | {"higher_is_better": [], "lower_is_better": [], "monotone": False}
    model = fairtrain.FairClassifier(**free, lambda_nawb=0, epochs=20).fit(X, y)
    assert largest_fall(model, X[:200], columns, "yes") > 0.02
    assert fairtrain.audit(model, X, y, **columns, methods=["nn"]).reversals["u"] > 0.02


def test_on_compas_no_further_offence_gets_anyone_accepted(compas_run):
    model, (X, _, _) = fairtrain.load(compas_run), fairtrain.load_dataset("compas")
    rejected = X[model.predict(X) != "no recidivism"]
    for name in ("priors_count", "juvenile_felonies", "juvenile_misdemeanors", "juvenile_other"):
        for more in (1, 5):
            worse = rejected.assign(**{name: rejected[name] + more})
            assert not (model.predict(worse) == "no recidivism").any()
    assert not (model.predict(rejected.assign(charge_degree="felony")) == "no recidivism").any()


def test_a_users_own_networks_reversals_are_counted():
    X, y = loans(800)
    loss = fairtrain.NAWBLoss(X, y, sensitive=["sex"], desired="repaid", searches=["gradient"])
    network = nn.Linear(loss.n_inputs, 1, bias=False)
    network.weight.data.zero_()[0, loss.encoder.slices["debt"]] = 8  # more debt is rewarded
    network.weight.data[0, loss.encoder.slices["income"]] = 1e-3
    shares = loss.reversals(network)
    assert shares["debt"] == 1 and shares["income"] == 0
    with pytest.warns(fairtrain.FairtrainWarning, match=r"gets worse: debt \(100.0%\)"):
        loss.predict(network, X)


def test_reversals_equal_brute_force():
    X, y = loans(600)
    X["offences"] = np.random.default_rng(0).integers(4, size=len(X))

    def accepts(rows):
        return (rows.income > 45_000) | ((rows.offences == 2) & (rows.debt < 0.3))

    result = fairtrain.audit(
        accepts, X, y, X_train=X, y_train=y, sensitive=["sex"], desired="repaid",
        lower_is_better=["offences"], methods=["spheres"],
    )  # fmt: skip
    rejected = X[~accepts(X)]
    expected = ((rejected.offences < 2) & (rejected.debt < 0.3)).mean()
    assert result.reversals["offences"] == result.overall.value["reversal_share"] == expected > 0.1
    found = result.counterfactuals.loc["spheres"]
    assert (found.offences <= X.offences[found.index]).all()
    assert f"most of all by offences ({expected:.1%})" in " ".join(str(result).split())


def test_the_regulariser_does_not_profit_from_a_feature_without_a_clear_direction():
    """``proxy`` says nothing of the outcome within a group, and the groups' outcomes are equal."""
    rng = np.random.default_rng(0)
    woman = rng.random(3000) < 0.5
    merit = rng.normal(size=3000)
    X = pd.DataFrame({"score": merit - woman, "proxy": woman + 0.3 * rng.normal(size=3000)})
    X["proxy"] = X.proxy * rng.choice([-1, 1], 3000)  # far from zero, either way, means a woman
    X["sex"], y = (
        np.where(woman, "f", "m"),
        pd.Series(2 * (merit - woman) > rng.logistic(size=3000)),
    )

    def reward(**params):
        """How much likelier a far value of the proxy makes acceptance."""
        model = fairtrain.FairClassifier(
            sensitive=["sex"],
            desired=True,
            fixed=["proxy"],
            epochs=25,
            searches=["gradient"],
            **params,
        ).fit(X, y)
        far, near = (model.predict(X.assign(proxy=value)).mean() for value in (1, 0))
        return far - near

    plain = reward(lambda_nawb=0)
    assert abs(reward(lambda_nawb=1) - plain) < 0.04
    assert reward(lambda_nawb=1, either_way=["proxy"]) - plain > 0.07


def test_resistance_is_held():
    """The gap lies in a fixed feature, so leaning on the free one shortens everyone's way in."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"history": rng.normal(size=6000), "payment": rng.normal(size=6000)})
    X["group"] = np.where(X.history + rng.normal(size=6000) / 2 > 0, "a", "b")
    y = pd.Series(1.5 * X.history + X.payment > rng.logistic(size=6000))

    data = fairtrain.FairDataModule(
        X, y, sensitive=["group"], desired=True, fixed=["history"], validation_size=0, test_size=0.5
    )

    def measure_resistance(**penalty):
        """On test rows, as the mean over three seeds."""
        parts = {"searches": ["gradient"], "methods": ["gradient"], "penalty": penalty}
        module = fairtrain.FairModule(data, 32, n_seeds=3, **parts)
        trainer(25, limit_val_batches=0).fit(module, data)
        return trainer().test(module, data, verbose=False)[0]["resistance/test"]

    held, unguarded = measure_resistance(), measure_resistance(resistance_weight=0)
    assert held > 0.97 > unguarded + 0.02


def test_closing_one_attributes_gap_does_not_grow_anothers():
    """``proxy`` marks the worse-off race, and also one of two equally well-off sexes."""
    rng = np.random.default_rng(0)
    race, sex = rng.random((2, 24_000)) < 0.5
    merit = rng.normal(size=24_000) - 1.2 * race
    X = pd.DataFrame({"score": merit, "race": race, "sex": sex})
    X["proxy"] = race + 0.7 * sex + 0.3 * rng.normal(size=len(X))
    y = pd.Series(2 * merit + 1 > rng.logistic(size=len(X)))
    columns = {"sensitive": ["race", "sex"], "fixed": ["proxy"], "either_way": ["proxy"]}
    data = fairtrain.FairDataModule(X, y, desired=True, **columns, validation_size=0, test_size=0.6)

    def measure_growth(**penalty):
        parts = {"searches": ["gradient"], "methods": ["gradient"], "penalty": penalty}
        module = fairtrain.FairModule(data, 4, **parts)
        trainer(20, limit_val_batches=0).fit(module, data)
        trainer().test(module, data, verbose=False)
        before, after = module.figures["test_gap_nawb_gradient/sex"]
        return (after - before) / module.figures["test_gap_nawb_gradient/race"][0]

    guarded, unguarded = measure_growth(), measure_growth(harm_weight=0)
    assert guarded < 0.05 and unguarded > 0.1


def test_scores_stay_as_calibrated_as_the_references():
    X, y = loans(3000)
    settings = {"sensitive": ["sex"], "desired": "repaid", "searches": ["gradient"], "epochs": 15}
    expected, scores, unguarded = (
        np.sort(fairtrain.FairClassifier(**settings, **params).fit(X, y).predict_proba(X)[:, 1])
        for params in (
            {"lambda_nawb": 0},
            {"lambda_nawb": 32},
            {"lambda_nawb": 32, "penalty": {"calibration_weight": 0}},
        )
    )
    assert scores.mean() == pytest.approx(expected.mean(), abs=0.01)
    assert np.abs(scores - expected).mean() < min(0.01, np.abs(unguarded - expected).mean() / 2)


def test_with_sensitive_inputs_the_reference_ignores_them():
    data = fairtrain.FairDataModule(*loans(1500), **LOANS, use_sensitive=True)
    module = fairtrain.FairModule(data, 2, searches=["gradient"])
    trainer(8, limit_val_batches=0).fit(module, data)
    X, _ = data.split("test")
    female, male = (module.score(data.encode(X.assign(sex=sex))) for sex in ("female", "male"))
    assert torch.equal(female[0], male[0]) and (female[1] - male[1]).mean() > 0.1


@pytest.mark.slow
def test_a_column_of_300_noise_levels_does_not_move_the_approval_rate():
    def with_noise(n, seed):
        X, y = loans(n, seed)
        return X.assign(zip=np.random.default_rng(seed).integers(300, size=n).astype(str)), y

    (X, y), (unseen, _) = with_noise(2000, 0), with_noise(10_000, 1)

    def rate(strength):
        model = fairtrain.FairClassifier(sensitive=["sex"], desired="repaid", lambda_nawb=strength)
        return (model.fit(X, y).predict(unseen) == "repaid").mean()

    reference = rate(0)
    assert rate(1) == pytest.approx(reference, abs=0.025)


@pytest.mark.parametrize("strengths", [0.5, [0.3, 0.5]], ids=["set aside", "validation rows"])
def test_the_approval_rate_is_corrected_on_unseen_rows(monkeypatch, strengths):
    """The rows that the regulariser saw are made to score lower, as if learnt by heart."""
    (X, y), unseen = loans(4000), loans(10_000, seed=1)[0]
    hold, scores = selection.hold_approval_rates, Model.decisive_scores

    def hold_with_memory(models, data, plain):
        seen = np.ones(len(data.rows["train"])) if data.holdout_mask is None else ~data.holdout_mask

        def remembered(model, rows, outputs=None):
            is_biased = rows is data.rows["train"] and model.settings["lambda_nawb"] > 0
            return scores(model, rows, outputs) - (0.8 * seen if is_biased else 0)

        with monkeypatch.context() as patch:
            patch.setattr(Model, "decisive_scores", remembered)
            held, missed = hold(models, data, plain)
        rows = encode(data.encoder, unseen)
        own, wanted = (held[strength, 0].predict(rows).accepted.mean() for strength in (0.5, 0))
        misses.append(own - wanted)
        return held, missed

    monkeypatch.setattr(selection, "hold_approval_rates", hold_with_memory)
    model = fairtrain.FairClassifier(
        sensitive=["sex"], desired="repaid", lambda_nawb=strengths, epochs=4, methods=["nn"]
    )
    misses = []
    model.fit(X, y)
    monkeypatch.setattr(operating_point, "estimate_excess_approvals", lambda *_: 0)
    model.fit(X, y)
    assert abs(misses[0]) < 0.02 and misses[1] > 0.06


@pytest.mark.slow
def test_law_keeps_its_rejections_and_its_skill(cli, data_dir):
    cli("train", "dataset=law", "lambda_nawb=[0.5,1]", "methods=[gradient]", "output_dir=run")
    points = pd.read_csv("run/frontier.csv").query("method.isna() and model == 'trained'")
    val, test = (
        points[points.split == split].set_index("lambda_nawb") for split in ("val", "test")
    )
    rejected = 1 - test.approval_rate
    assert rejected[1] == pytest.approx(rejected[0], rel=0.3)
    budget = json.loads(Path("run/run.json").read_text())["accuracy_budget"]
    assert 0.02 < budget < 0.2 and 100 * val.accuracy_change[val.chosen].item() >= -budget


def test_the_budget_is_a_tenth_of_the_lead_over_random_choice_and_at_most_a_point():
    rng = np.random.default_rng(0)
    desired = rng.random(1_000_000) < 0.9
    at_random = np.mean((rng.random(len(desired)) < 0.97) == desired)
    assert compute_accuracy_budget(0.92, 0.97, 0.9) == pytest.approx(
        10 * (0.92 - at_random), abs=0.01
    )
    assert (
        compute_accuracy_budget(0.8, 0.5, 0.5) == 1 and compute_accuracy_budget(0.4, 0.5, 0.5) == 0
    )


@pytest.mark.parametrize(("max_drop", "best"), [(None, 2), (1, 4)])
def test_the_choice_is_by_net_gap_left_within_the_budget(max_drop, best):
    X, y = loans(1000)
    rows = {"train": np.arange(500), "val": np.arange(500, 1000)}
    declared = Declaration(desired=("repaid",), sensitive=("sex",))
    data = fairtrain.FairDataModule(LabelledTable.build(X, y, declared, split=lambda strata: rows))
    settings = Settings(methods=("nn",), max_accuracy_drop=max_drop)
    evaluator = selection.build_evaluator(data, "val", settings, torch.device("cpu"))
    base_rate = (y[500:] == "repaid").mean()

    def draws(gap, distance, drop=0.0):
        """Nearly everyone is accepted, and the lead over random choice is about one point."""
        figures = {
            ("nn", "sex", "nawb_gap"): gap,
            ("nn", "", "true_negative_distance"): distance,
            ("", "", "approval_rate"): 0.99,
            ACCURACY: base_rate + 0.01 - drop,
        }
        return {key: np.array([value] * 3) for key, value in figures.items()}

    reference, easy, honest, harder = draws(1, 1), draws(0.2, 0.25), draws(0.6, 1), draws(0.7, 2)
    at_random = draws(0.1, 1, drop=0.009)
    candidates = [reference, easy, honest, harder, at_random]
    assert selection.choose(evaluator, candidates, [{"accuracy": 0}] * 5) == best
