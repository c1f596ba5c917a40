import numpy as np
import pandas as pd
import pytest
import torch
from fairlearn.metrics import demographic_parity_difference, true_positive_rate_difference
from sklearn.metrics import log_loss
from torch import nn

import fairtrain
from fairtrain.data.dataset import LabelledTable
from fairtrain.data.declaration import Declaration
from fairtrain.data.splits import build_splitter
from fairtrain.deploy.model import Model
from fairtrain.nn.mlp import StackedMLP
from fairtrain.nn.stack import InputLayer
from fairtrain.penalty.sampling import PenaltySampler, Population
from fairtrain.recourse.cost import Range
from fairtrain.recourse.searches import GradientSearch
from fairtrain.recourse.space import Space
from fairtrain.training.data_modules import FairDataModule
from fairtrain.training.module import FairModule
from fairtrain.training.pipeline import train
from fairtrain.training.settings import AUTO_STRENGTHS, Hardware, Settings
from fairtrain.training.stacks import RunContext, plan_stacks
from tests.support import LOANS, dropout_network, loans, short_fits

pytestmark = pytest.mark.full_fits

UNSEEN = loans(6000, seed=9)


def fit(X=None, y=None, **params):
    return fairtrain.FairClassifier(**LOANS | {"epochs": 20} | params).fit(
        *(loans(3000) if X is None else (X, y))
    )


def dataset(n=800, **options):
    return LabelledTable.build(*loans(n), Declaration.from_mapping(LOANS), **options)


def weights(model):
    return torch.cat([parameter.flatten() for parameter in model.network.parameters()])


@pytest.fixture(scope="module")
def reference():
    return fit(lambda_nawb=0)


@short_fits()
def test_dividing_the_members_among_stacks_trains_the_same_models():
    """Rounding differs, and grows with the steps. test_lightning.py has the exact case."""
    settings = Settings(lambda_nawb=(0.2, 1.0), n_seeds=2, epochs=3, penalty={"steps": 9})
    split = build_splitter(0.2, 0, seed=0)
    together, in_pairs = (
        train(dataset(1000, split=split), settings, RunContext(Hardware(max_members=most)))
        for most in (None, 2)
    )
    together, in_pairs = together.candidates.models, in_pairs.candidates.models
    for strength, models in together.items():
        for stacked, other in zip(models, in_pairs[strength], strict=True):
            assert (weights(stacked) - weights(other)).abs().mean() < 3e-5
    assert (weights(together[1.0][0]) - weights(together[0.2][0])).abs().mean() > 5e-4


@pytest.mark.parametrize("most", [2, 3, 5, 12, 100])
def test_stacks_cover_every_member_and_hold_their_references(most):
    settings = Settings(lambda_nawb=(0.1, 0.5, 1, 2), n_seeds=3)
    stacks = list(plan_stacks(settings, most))
    assert {m for stack in stacks for m in stack} == {
        (s, seed) for s in settings.strengths for seed in range(3)
    }
    assert all(len(stack) <= most and (0, seed) in stack for stack in stacks for _, seed in stack)


def test_the_same_seed_gives_the_same_model():
    first, second, other = (
        fit(*loans(500), epochs=3, random_state=seed).model_ for seed in (0, 0, 1)
    )
    assert torch.equal(weights(first), weights(second))
    assert not torch.equal(weights(first), weights(other))


def test_the_gap_falls_on_unseen_rows_at_the_references_approval_rate(reference):
    trained, methods = fit(lambda_nawb=2), ["gradient", "latent", "nn"]
    after, before = (
        fairtrain.audit(model, *UNSEEN, methods=methods) for model in (trained, reference)
    )
    change = after.compare(before)
    gaps = change.xs("nawb_gap", level="metric")
    assert (gaps.after < 0.7 * gaps.before).all() and gaps.beyond_noise.all()
    assert change.change["", "", "accuracy"] > -0.015
    X, _ = loans(3000)
    assert (trained.predict(X) == "repaid").sum() == pytest.approx(
        (reference.predict(X) == "repaid").sum(), abs=1
    )


def test_the_worst_group_objective_lowers_the_worst_groups_nawb(reference):
    models = (fit(objective="worst_group", lambda_nawb=4), reference)
    after, before = (
        fairtrain.audit(m, *UNSEEN, methods=["gradient"]).by_group.nawb.max() for m in models
    )
    assert after < 0.9 * before  # with the resistance held, it cannot just shorten every distance


def test_no_collapse_when_nine_in_ten_labels_are_desired():
    X, _ = loans(3000)
    noisy = (
        X.income / 10_000
        + 1.2 * (X.sex == "female")
        + np.random.default_rng(0).logistic(size=3000) / 3
    )
    y = pd.Series(np.where(noisy > noisy.quantile(0.1), "repaid", "default"))
    plain, strong = (fit(X, y, lambda_nawb=strength) for strength in (0, 5))
    rejected = [(model.predict(X) == "default").mean() for model in (plain, strong)]
    assert rejected[0] > 0.02 and rejected[1] == pytest.approx(rejected[0], abs=0.002)
    assert fairtrain.audit(strong, X, y, methods=["nn"]).overall.value["auc"] > 0.75


def test_the_reference_is_what_plain_adamw_gives():
    settings = Settings(epochs=10, batch_size=800, weight_decay=2.0, learning_rate=0.004)
    run = train(dataset(monotone=False), settings, RunContext())
    trained, data = run.candidates.models[0.0][0].network, run.data
    rows, targets = data.rows["train"], data.targets("train")
    plain = StackedMLP.initialise(
        trained.input_layer, settings.hidden, (False, True), [0], float(targets.mean())
    )
    optimiser = torch.optim.AdamW(plain.parameters(), betas=(0.9, 0.99), weight_decay=2.0)
    for step in range(10):
        optimiser.param_groups[0]["lr"] = settings.learning_rate * min(1, (1 - step / 10) / 0.7)
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(plain.score(rows)[0], targets).backward()
        optimiser.step()
    # They differ only in whether a step's decay comes before or after its gradient.
    torch.testing.assert_close(trained.score(rows), plain.score(rows), atol=5e-3, rtol=0)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_vanishing_strength_gives_the_references_probabilities(classes):
    X, y = loans(600)
    y = y.where((X.debt < 0.6) | (classes == 2), "fraud")
    faint, plain = (fit(X, y, lambda_nawb=s).predict_proba(UNSEEN[0]) for s in (1e-9, 0))
    assert np.abs(faint - plain).mean() < 0.02


@short_fits()
def test_a_member_learns_from_its_reference_and_not_from_the_batches_labels(monkeypatch):
    step = FairModule.training_step

    def step_with_reversed_labels(module, batch, index):
        rows, targets, weights = batch
        return step(
            module, (rows, 1 - targets if module.schedule.is_warm else targets, weights), index
        )

    X, y = loans(600)
    expected = fit(X, y, epochs=3).predict_proba(X)
    monkeypatch.setattr(FairModule, "training_step", step_with_reversed_labels)
    np.testing.assert_array_equal(fit(X, y, epochs=3).predict_proba(X), expected)


@pytest.mark.parametrize(("classes", "desired"), [(2, 1), (3, 1), (10, 1), (5, 4)])
def test_a_new_network_starts_at_the_desired_share(classes, desired):
    rows, is_desired = torch.zeros(1, 4), [k < desired for k in range(classes)]
    inputs = InputLayer(torch.ones(4), torch.zeros(4))
    network = StackedMLP.initialise(inputs, (32,), is_desired, range(50), desired_share=0.2)
    assert network.score(rows).sigmoid().mean().item() == pytest.approx(0.2, abs=0.02)


def test_the_penalty_acts_in_a_run_of_a_few_steps():
    X, y = loans(250)
    faint, strong = (
        fit(X, y, lambda_nawb=s, epochs=1, approval_rate=0.5).model_ for s in (1e-9, 5)
    )
    assert (weights(faint) - weights(strong)).abs().max() > 1e-3


def test_a_strength_that_misses_the_approval_rate_is_not_chosen(monkeypatch):
    held_at = Model.held_at

    def tied_when_strong(model, rate, *rows):
        return held_at(model, 1.0 if model.settings["lambda_nawb"] == 1 else rate, *rows)

    monkeypatch.setattr(Model, "held_at", tied_when_strong)
    with pytest.warns(fairtrain.FairtrainWarning, match="lambda_nawb=1, .* 100.0% are accepted"):
        model = fit(lambda_nawb=[0.5, 1], max_accuracy_drop=100, epochs=8)
    assert model.model_.settings["lambda_nawb"] == 0.5


@pytest.fixture(scope="module")
def law(data_dir):
    """One in a hundred is rejected here."""
    return fairtrain.load_dataset("law")


def test_the_default_approval_rate_follows_a_lopsided_table(law):
    X, y, columns = law
    loss = fairtrain.NAWBLoss(X, y, **columns, searches=["gradient"])
    assert 0.98 < loss.approval_rate < 0.997


def test_probabilities_stay_usable_on_a_lopsided_table(law):
    X, y, columns = law
    plain, strong = (
        fairtrain.FairClassifier(**columns, lambda_nawb=s).fit(X[::2], y[::2]) for s in (0, 1)
    )
    X, y = X[1::2], y[1::2]
    assert log_loss(y, strong.predict_proba(X)) < 1.25 * log_loss(y, plain.predict_proba(X))
    assert (strong.predict(X) != "passed").sum() == pytest.approx(
        (plain.predict(X) != "passed").sum(), rel=0.2
    )


def test_several_attributes_with_many_groups_and_a_tiny_one():
    X, y = loans(3000)
    X["region"] = np.random.default_rng(0).choice(list("abcde"), len(X))
    X.loc[:2, "region"] = "tiny"
    with pytest.warns(fairtrain.FairtrainWarning, match="leaves out groups .* 'tiny'"):
        model = fit(X, y, sensitive=["sex", "region"], epochs=5)
    groups = fairtrain.audit(model, X, y, methods=["nn"]).by_group.loc["nn"]
    assert groups.index.unique("attribute").tolist() == ["sex", "region", "sex & region"]
    assert groups.small_group["region"].tolist() == [False] * 5 + [True]


def test_samples_stand_for_each_groups_desired_rows():
    data = FairDataModule(dataset(4000))
    rows, desired, (sex,) = data.rows["train"], data.dataset.desired, data.dataset.attributes
    config = fairtrain.PenaltyConfig(prior_rows=0)
    population = Population.fit(rows, rows.shape[1], desired, [sex], np.ones(len(rows)), config, 0)
    sampler = PenaltySampler(
        population, Space(data.encoder, Range()), config,
        statistic="awb", approval_rate=0.5, holdout=None, seed=0,
    )  # fmt: skip
    everyone = (sampler.scored_weights[:, None] @ sampler.scored_rows).mean(0)[0]
    np.testing.assert_allclose(everyone, rows.mean(0), atol=0.01)
    # Rows far above the threshold are seldom drawn, so only those of low income are summed.
    is_low = lambda rows: rows[..., :1] < 0.5  # noqa: E731
    weights = sampler.searched_weights[..., :2].mT
    estimate = (weights @ (sampler.searched_rows * is_low(sampler.searched_rows))).mean(0)
    rows = rows * is_low(rows)
    truth = torch.stack([rows[desired & (sex.codes == group)].mean(0) for group in range(2)])
    np.testing.assert_allclose(estimate, truth, atol=0.02)


def test_an_approval_rate_is_met_and_shown_in_the_threshold():
    model, (X, _) = fit(approval_rate=0.25, epochs=5), loans(3000)
    accepted = model.predict(X) == "repaid"
    assert accepted.mean() == pytest.approx(0.25, abs=0.001)
    np.testing.assert_array_equal(accepted, model.predict_proba(X)[:, 1] > model.threshold_)


def test_a_threshold_sets_the_rate_that_the_trained_model_keeps(reference):
    model, (X, _) = fit(threshold=0.8), loans(3000)
    assert model.threshold_ == pytest.approx(0.8)
    assert (model.predict(X) == "repaid").mean() == pytest.approx(
        (reference.predict_proba(X)[:, 1] > 0.8).mean(), abs=0.001
    )


def test_a_set_of_desired_classes():
    def graded(n, seed):
        X, y = loans(n, seed)
        return X, y.where((y == "default") | (X.owner == "no"), "early").where(
            X.debt < 0.7, "fraud"
        )

    (X, y), (X_test, y_test) = graded(2000, 0), graded(600, 1)
    model = fit(X, y, desired=["repaid", "early"])
    predicted = pd.Series(model.predict(X_test))
    accepted = predicted.isin(["repaid", "early"])
    probabilities = pd.DataFrame(model.predict_proba(X_test), columns=model.classes_)
    assert (predicted == y_test).mean() > 0.65
    np.testing.assert_array_equal(accepted, probabilities.repaid + probabilities.early > 0.5)
    found = fairtrain.audit(model, X_test, y_test).counterfactuals
    missed = X_test.index[y_test.isin(["repaid", "early"]) & ~accepted]
    assert found.index.unique("method").size == 7 and found.loc["spheres"].index.equals(missed)
    assert np.isin(model.predict(found[found.cf_found]), ["repaid", "early"]).all()


def own_loop(loss, strength, seed):
    torch.manual_seed(seed)
    network = dropout_network(loss.n_inputs, 1)
    optimiser = torch.optim.Adam(network.parameters())
    for step, rows in enumerate(torch.randint(len(loss.inputs), (600, 256))):
        optimiser.param_groups[0]["lr"] = 0.01 * min(1, 2 - step / 300)
        total = nn.functional.binary_cross_entropy_with_logits(
            network(loss.inputs[rows])[:, 0], loss.targets[rows]
        )
        if strength:
            total = total + strength * loss(network)
        optimiser.zero_grad()
        total.backward()
        optimiser.step()
    return network


def test_nawb_loss_in_a_loop_of_ones_own():
    """Dropout and batch norm work, and the desired class may be 0."""
    X, y = loans(3000)
    y, y_test = (y == "default") * 1, (UNSEEN[1] == "default") * 1  # the desired class is 0
    gaps = {0: 0, 4: 0}
    for seed in range(1):
        loss = fairtrain.NAWBLoss(X, y, **LOANS | {"desired": 0}, warmup=300, random_state=seed)
        for strength in gaps:
            network = own_loop(loss, strength, seed)
            assert network.training and network[1].num_batches_tracked == 600
            assert loss.predict(network, X).float().mean() == pytest.approx(
                loss.approval_rate, abs=0.001
            )
            result = fairtrain.audit(
                network, UNSEEN[0], y_test, X_train=X, sensitive=["sex"], desired=0,
                methods=["gradient"], encoder=loss.encoder, approval_rate=loss.approval_rate,
            )  # fmt: skip
            assert result.overall.value["accuracy"] > 0.7
            gaps[strength] += result.by_attribute.nawb_gap.item()
    assert gaps[4] < 0.6 * gaps[0]


@pytest.mark.parametrize("labels", [("approved", "denied"), ("yes", "no"), (0, 1), (1, 0)])
@pytest.mark.parametrize("logits", [1, 2])
def test_a_network_that_learns_the_targets_is_read_the_right_way_round(labels, logits):
    X, y = loans(300)
    y = y.map(dict(zip(["repaid", "default"], labels, strict=True)))
    loss = fairtrain.NAWBLoss(X, y, **LOANS | {"desired": labels[0]}, searches=["gradient"])
    network = nn.Linear(loss.n_inputs, logits, bias=False)
    weights = torch.linalg.lstsq(
        loss.inputs, 8 * loss.targets[:, None] - 4, driver="gelsd"
    ).solution.T
    network.weight.data = weights if logits == 1 else torch.cat([-weights, weights])
    assert (loss.predict(network, X).numpy() == (y == labels[0])).mean() > 0.7
    result = fairtrain.audit(
        network,
        X,
        y,
        sensitive=["sex"],
        desired=labels[0],
        encoder=loss.encoder,
        methods=["gradient"],
    )
    assert result.overall.value["accuracy"] > 0.7


def test_validation_calls_change_nothing_and_the_loss_moves_between_devices():
    loss = fairtrain.NAWBLoss(*loans(300), **LOANS, searches=["gradient"], warmup=1)
    network = nn.Linear(loss.n_inputs, 1)
    latest = [loss(network) for _ in range(3)][-1]
    state = {name: value.clone() for name, value in loss.state_dict().items()}
    with torch.inference_mode():
        assert loss(network).item() == pytest.approx(latest.item()) and latest > 0
    assert all(torch.equal(value, state[name]) for name, value in loss.state_dict().items())
    loss.to("meta")
    assert loss.inputs.is_meta and loss.targets.is_meta and loss.encode(loans(5)[0]).is_meta


def test_a_large_strength_does_not_flatten_the_scores_into_ties():
    X, y, columns = fairtrain.load_dataset("compas")
    plain, strong = (
        fairtrain.FairClassifier(**columns, lambda_nawb=s, epochs=25).fit(X, y) for s in (0, 5)
    )
    assert (strong.predict(X) == y).mean() > 0.6 and strong.predict_proba(X)[:, 0].std() > 0.05
    assert (strong.predict(X) == "no recidivism").mean() == pytest.approx(
        (plain.predict(X) == "no recidivism").mean(), abs=0.01
    )


def test_a_larger_weight_closes_more_of_the_gap_and_costs_what_it_is_worth():
    """Measured by the labels of many unseen rows, at one approval rate."""
    weights = (0.125, 0.5, 2.0, 8.0)
    settings = Settings(lambda_nawb=weights, searches=("gradient",), methods=("nn",), epochs=25)
    run = train(dataset(5000, split=build_splitter(0.05, 0, seed=0)), settings, RunContext())
    X, y = loans(20_000, seed=9)
    rows, desired = torch.from_numpy(run.data.encoder.encode(X)), (y == "repaid").to_numpy()
    rate, figures = run.candidates.models[0][0].approval_rate(rows, np.ones(len(X))), []
    for (model,) in run.candidates.models.values():
        model = model.held_at(rate, rows, np.ones(len(X)))
        accepted, distances = model.predict(rows).accepted, np.zeros(len(X))
        missed = desired & ~accepted
        distances[missed] = model.finder().find("gradient", rows[missed]).distance
        gap = np.ptp(pd.Series(distances)[desired].groupby(X.sex).mean())
        figures.append((gap, 100 * (accepted == desired).mean()))
    gaps, accuracies = np.transpose(figures)
    left, lost = gaps / gaps[0], accuracies[0] - accuracies
    assert (np.diff(left) < 0.05).all() and left[1] > 0.6 and left[-1] < 0.35
    assert (lost[1:] < weights * (1 - left[1:]) + 0.15).all()


@pytest.mark.parametrize(
    ("objective", "metric"),
    [
        ("equal_opportunity", true_positive_rate_difference),
        ("demographic_parity", demographic_parity_difference),
    ],
)
def test_rate_objectives_close_fairlearns_gap_without_a_search(
    reference, objective, metric, monkeypatch
):
    monkeypatch.delattr(GradientSearch, "surrogate")
    X, y = UNSEEN
    after, before = (
        metric(y == "repaid", model.predict(X) == "repaid", sensitive_features=X.sex)
        for model in (fit(objective=objective, lambda_nawb=8), reference)
    )
    assert after < 0.5 * before


def test_auto_is_a_choice_within_the_budget(reference):
    model = fit(lambda_nawb="auto", searches=["gradient"], methods=["gradient"])
    after, before = (fairtrain.audit(m, *UNSEEN, methods=["nn"]) for m in (model, reference))
    change = after.compare(before)
    assert model.lambda_nawb_ in AUTO_STRENGTHS and change.change["", "", "accuracy"] > -0.015
    assert change.after["nn", "sex", "net_nawb_gap"] < 0.7 * change.before["nn", "sex", "nawb_gap"]
