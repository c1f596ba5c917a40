"""The public module and data modules, in a user's own Trainer."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import (
    EarlyStopping,
    EMAWeightAveraging,
    LearningRateFinder,
    LearningRateMonitor,
    ModelCheckpoint,
)
from pytorch_lightning.loggers import CSVLogger
from sklearn.metrics import log_loss

import fairtrain
from fairtrain import FairClassifier, FairDataModule, FairModule, FairtrainError
from tests.support import LOANS, Ladder, RootCost, dropout_network, loans, trainer

QUICK = {"searches": ["gradient"], "methods": ["gradient"]}


def weights(module):
    return torch.cat([weight.detach().flatten() for weight in module.parameters()])


class Rates(Callback):
    def __init__(self):
        self.seen = []

    def on_train_batch_start(self, trainer, *_):
        self.seen.append(trainer.optimizers[0].param_groups[0]["lr"])


@pytest.fixture(scope="module")
def data():
    return FairDataModule(*loans(1000), **LOANS)


@pytest.fixture(scope="module")
def trained(data):
    module = FairModule(data, lambda_nawb=0.5, **QUICK)
    trainer(5).fit(module, data)
    return module


@pytest.mark.parametrize(("stage", "split"), [("validate", "val"), ("test", "test")])
def test_held_out_figures_are_those_of_an_audit(data, trained, stage, split):
    (logged,) = getattr(trainer(), stage)(trained, data, verbose=False)
    result = fairtrain.audit(trained, *data.split(split), methods=["gradient"])
    women = result.by_group.loc["gradient", "sex", "female"]
    assert logged[f"{split}_nawb_gradient/sex/female"] == pytest.approx(women.nawb)
    assert logged[f"{split}_fnr/sex/female"] == pytest.approx(women.fnr)
    assert logged[f"nawb_gap/{split}"] == pytest.approx(result.by_attribute.nawb_gap.item())
    assert logged[f"accuracy/{split}"] == pytest.approx(result.overall.value["accuracy"])
    probabilities = trained(data.rows[split])[1, :, 0].sigmoid().detach()
    expected = log_loss(data.split(split)[1] == "repaid", probabilities)
    assert logged[f"loss/{split}"] < logged[f"task_loss/{split}"] == pytest.approx(expected)


def test_predict_gives_the_deployed_models_decisions(data, trained):
    model, (X, _) = FairClassifier.from_module(trained), loans(5000, seed=1)
    batches = trainer().predict(trained, data.predict_dataloader(X))
    assert len(batches) == 2
    np.testing.assert_array_equal(
        np.concatenate([b["prediction"] for b in batches]), model.predict(X)
    )
    (batch,) = trainer().predict(trained, data)
    X_test, _ = data.split("test")
    np.testing.assert_allclose(batch["score"], model.predict_proba(X_test)[:, 1])
    np.testing.assert_array_equal(batch["decision"], model.predict(X_test) == "repaid")


def test_the_warm_up_trains_the_estimators_reference_which_then_stays_as_it_is():
    X, y = loans(600)
    data = FairDataModule(X, y, **LOANS, validation_size=0, test_size=0)
    module = FairModule(data, **QUICK)
    trainer(6, limit_val_batches=0).fit(module, data)
    fitted = FairClassifier(**LOANS, lambda_nawb=0, epochs=3).fit(X, y)
    reference, member = module.score(data.encode(X)).detach().sigmoid()
    np.testing.assert_allclose(reference, fitted.predict_proba(X)[:, 1], atol=1e-6)
    assert (member - reference).abs().max() > 0.02
    with pytest.raises(FairtrainError, match="no 'test' rows"):
        trainer().test(module, data)


@pytest.mark.parametrize("network", [None, dropout_network], ids=["mlp", "own"])
def test_a_checkpoint_reloads_without_pickle_and_resumes_exactly(data, tmp_path, network):
    parts = {"network": network} if network else {}
    keeper = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    whole, state = FairModule(data, 2, **QUICK, **parts), torch.get_rng_state()
    trainer(4, callbacks=[keeper]).fit(whole, data)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.load(tmp_path / "epoch=3.ckpt", weights_only=True)["hyper_parameters"]

    loaded = FairModule.load_from_checkpoint(tmp_path / "epoch=3.ckpt", data=data, **parts)
    X, _ = data.split("test")
    first, second = (FairClassifier.from_module(m) for m in (whole, loaded))
    assert second.lambda_nawb_ == 2
    np.testing.assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    pd.testing.assert_frame_equal(*(m.counterfactuals(X, "latent") for m in (first, second)))

    resumed = FairModule(data, 2, **QUICK, **parts)
    trainer(4).fit(resumed, data, ckpt_path=tmp_path / "epoch=1.ckpt")
    assert torch.equal(weights(resumed), weights(whole))


def test_a_checkpoint_needs_its_own_parts_and_its_own_rows(data, tmp_path):
    parts = {"network": dropout_network, "cost": RootCost(), "searches": [Ladder()]}
    fitting = trainer(1, limit_val_batches=0)
    fitting.fit(FairModule(data, **parts), data)
    fitting.save_checkpoint(path := tmp_path / "a.ckpt")
    assert (
        FairModule.load_from_checkpoint(path, data=data, **parts).settings.methods[-1].name
        == "ladder"
    )
    for left_out, name in zip(parts, ("dropout_network", "RootCost", "Ladder"), strict=True):
        others = {key: part for key, part in parts.items() if key != left_out}
        with pytest.raises(FairtrainError, match=f"your own .*{name}.*Pass it again"):
            FairModule.load_from_checkpoint(path, data=data, **others)
    other = FairDataModule(*loans(1000), **LOANS, random_state=1)
    with pytest.raises(FairtrainError, match="checkpoint's data differs"):
        FairModule.load_from_checkpoint(path, data=other, **parts)
    with pytest.raises(FairtrainError, match="data module differs"):
        trainer().test(fitting.lightning_module, other)


def test_extra_epochs_keep_the_rate_above_zero_and_the_warm_up_behind(data, tmp_path):
    module, rates = FairModule(data, **QUICK), Rates()
    first = trainer(2, callbacks=[rates], limit_val_batches=0)
    first.fit(module, data)
    first.save_checkpoint(tmp_path / "a.ckpt")
    warmup = module.schedule.warmup
    for checkpoint in (tmp_path / "a.ckpt", None):
        before = weights(module)
        trainer(4, callbacks=[rates], limit_val_batches=0).fit(module, data, ckpt_path=checkpoint)
        assert (weights(module) - before).abs().max() > 0.01
    assert min(rates.seen) >= 0 and max(rates.seen) == 0.008 and module.schedule.warmup == warmup
    assert module.schedule.step == 8 * data.steps_per_epoch


def test_own_optimiser_scheduler_and_logger(data, tmp_path):
    module = FairModule(
        data, **QUICK, optimizer=partial(torch.optim.SGD, lr=0.2, momentum=0.9),
        scheduler=partial(torch.optim.lr_scheduler.ExponentialLR, gamma=0.5),
    )  # fmt: skip
    logger = CSVLogger(tmp_path)
    trainer(3, logger=logger, callbacks=[LearningRateMonitor("epoch")]).fit(module, data)
    logged = pd.read_csv(f"{logger.log_dir}/metrics.csv")
    assert logged["lr-SGD"].dropna().tolist() == pytest.approx([0.2, 0.1, 0.05])
    assert (logged[["loss/train", "loss/val", "net_gap_left/val"]].count() == 3).all()
    result = fairtrain.audit(module, *data.split("test"), methods=["gradient"])
    assert result.overall.value["reversal_share"] == 0  # it is still monotone


@pytest.mark.parametrize("epochs", [30, -1])
def test_early_stopping_and_the_best_checkpoint_wait_for_the_penalty(data, tmp_path, epochs):
    """No epoch can improve on another by so much, so it stops as soon as it may."""
    stopper = EarlyStopping("loss/val", min_delta=9, patience=2)
    best = ModelCheckpoint(tmp_path, monitor="loss/val", mode="max")  # the first epoch, if allowed
    module = FairModule(data, **QUICK, search_every=99)
    fitting = trainer(epochs, callbacks=[stopper, best])
    fitting.fit(module, data)
    warm_epoch = module.schedule.warmup // data.steps_per_epoch
    assert warm_epoch == (15 if epochs == 30 else 500 // data.steps_per_epoch)
    assert stopper.stopped_epoch == warm_epoch + 2
    assert not FairModule.load_from_checkpoint(best.best_model_path, data=data).is_warming_up


def test_no_score_from_the_warm_up_outlives_it(data, tmp_path):
    plateau = partial(torch.optim.lr_scheduler.ReduceLROnPlateau, patience=1)
    module = FairModule(data, 2, **QUICK, scheduler=plateau)
    best, rates = ModelCheckpoint(tmp_path, monitor="loss/val"), Rates()
    trainer(5, callbacks=[best, rates], val_check_interval=0.25).fit(module, data)
    assert not FairModule.load_from_checkpoint(
        best.best_model_path, data=data, scheduler=plateau
    ).is_warming_up
    assert set(rates.seen) == {0.008}


def test_a_watched_fairness_figure_is_measured_each_time(data):
    stopper = EarlyStopping("nawb_gap/val")
    trainer(2, callbacks=[stopper]).fit(FairModule(data, 0.5, **QUICK, search_every=5), data)
    assert stopper.best_score.isfinite()


def test_a_tuned_rate_is_used_and_falls_to_zero_in_a_second_fit(data):
    module, rates = FairModule(data, 0, **QUICK), Rates()
    module.hparams.learning_rate = 0.001  # as Tuner.lr_find sets it
    (own := trainer(1, callbacks=[rates], limit_val_batches=0)).fit(module, data)
    own.fit_loop.max_epochs = 2
    own.fit(module, data)
    assert rates.seen[0] == 0.001 and 0 < rates.seen[-1] < 1e-4


def test_a_module_in_its_warm_up_is_not_passed_off_as_regularised(data):
    class Stop(Callback):
        def on_train_epoch_end(self, trainer, module):
            trainer.should_stop = True

    module = FairModule(data, **QUICK)
    trainer(50, callbacks=[Stop()]).fit(module, data)
    with pytest.raises(FairtrainError, match="not past its warm-up"):
        FairClassifier.from_module(module)


@pytest.mark.parametrize(
    "options",
    [
        {"precision": "bf16-mixed"},
        {"precision": "64-true"},
        {"accumulate_grad_batches": 3},
        {"gradient_clip_val": 1.0, "val_check_interval": 0.5},
        {"max_steps": 150, "epochs": None},
    ],
    ids=str,
)
def test_trainer_options(data, options):
    module = FairModule(data, learning_rate=0.02, search_every=2)
    trainer(**{"epochs": 4} | options).fit(module, data)
    assert FairClassifier.from_module(module).score(*loans(1000, seed=1)) > 0.7
    assert module.figures["loss/penalty"][1] > 0 and module.figures["nawb_gap/val"][1] > 0


@pytest.mark.parametrize("network", [None, dropout_network], ids=["mlp", "own"])
def test_in_float64_a_stacked_members_step_is_its_lone_twins(data, network):
    """The second step, which is the first that the penalty acts on."""

    def compute_gradient(strengths, n_seeds, strength=1.0):
        module, found = FairModule(data, strengths, n_seeds=n_seeds, network=network), []

        class KeepGradient(Callback):
            def on_before_optimizer_step(self, *_):
                if module.schedule.is_warm:
                    index = module.plan.penalised.index((strength, 0))
                    own = module.penalised.members[index] if network else module.penalised
                    grads = [w.grad if network else w.grad[index] for w in own.parameters()]
                    found.append(torch.cat([grad.flatten() for grad in grads]))

        options = {"max_steps": 2, "precision": "64-true", "limit_val_batches": 0}
        trainer(1, callbacks=[KeepGradient()], **options).fit(module, data)
        return found[-1]

    alone = compute_gradient(1.0, 1)
    assert alone.dtype == torch.float64
    torch.testing.assert_close(compute_gradient([0.2, 1.0, 3.0], 2), alone, rtol=0, atol=1e-12)
    assert (compute_gradient(1e-9, 1, 1e-9) - alone).abs().max() > 1e-4


def test_several_strengths_are_chosen_among_on_validation_rows():
    data = fairtrain.ACFDataModule(*loans(1500), **LOANS)
    module = FairModule(data, [0.5, 2], **QUICK, max_accuracy_drop=100, search_every=99)
    trainer(6).fit(module, data)
    trainer().validate(module, data, verbose=False)
    model = FairClassifier.from_module(module)
    assert model.lambda_nawb_ == (0, 0.5, 2)[module.figures["net_gap_left/val"].argmin()]
    assert model.acf and model.model_.legal_notice


def test_regression():
    X, _ = loans(600)
    X, y = X.drop(columns="income"), X.income + 20_000 * X.debt
    data = FairDataModule(X, y, sensitive=["sex"], use_sensitive=True, task="regression")
    module = FairModule(data)
    trainer(5).fit(module, data)
    (logged,) = trainer().test(module, data, verbose=False)
    X_test, y_test = data.split("test")
    errors = fairtrain.FairRegressor.from_module(module).predict(X_test) - y_test
    assert (
        logged["rmse/test"] == pytest.approx((errors**2).mean() ** 0.5) and errors.std() < y.std()
    )
    with pytest.raises(FairtrainError, match="for regression"):
        FairClassifier.from_module(module)


def test_the_data_module_splits_the_table_as_given_and_works_without_a_trainer():
    X, y = loans(500)
    X.index = y.index = [f"p{row}" for row in X.index]
    data = FairDataModule(X, y, **LOANS, validation_size=0.1, test_size=0.3)
    parts = [data.split(name) for name in ("train", "val", "test")]
    assert [len(labels) for _, labels in parts] == [300, 50, 150]
    pd.testing.assert_frame_equal(pd.concat(part for part, _ in parts).loc[X.index], X)
    pd.testing.assert_series_equal(pd.concat(part for _, part in parts).loc[X.index], y)
    loader = data.train_dataloader()
    first, second = (torch.cat([batch[0] for batch in loader]) for _ in range(2))
    assert not torch.equal(first, second)
    torch.testing.assert_close(first.sum(0), data.encode(parts[0][0]).sum(0))
    with pytest.raises(FairtrainError, match=r"no argument 'sensitiv'.*Did you mean 'sensitive'"):
        FairDataModule(X, y, sensitiv=["sex"], desired="repaid")


TRAINER_OPTIONS = {
    "bf16": lambda: {"precision": "bf16-mixed"},
    "clip": lambda: {"gradient_clip_val": 0.5},
    "accumulate": lambda: {"accumulate_grad_batches": 2},
    "ema": lambda: {"callbacks": [EMAWeightAveraging(decay=0.7)]},
}


@pytest.mark.parametrize("names", list(combinations(TRAINER_OPTIONS, 2)), ids="+".join)
def test_trainer_options_work_in_pairs(data, names):
    module = FairModule(data, 2, searches=["nn"], methods=["nn"], learning_rate=0.03)
    first, second = (TRAINER_OPTIONS[name]() for name in names)
    trainer(6, check_val_every_n_epoch=3, **first, **second).fit(module, data)
    model, (X, y) = FairClassifier.from_module(module), data.split("test")
    assert model.score(X, y) > 0.72 and not fairtrain.audit(model, X, y).reversals.any()


def test_the_rate_that_lightnings_finder_suggests_is_used(data, tmp_path):
    module, rates = FairModule(data, 0, **QUICK), Rates()
    finder = LearningRateFinder(num_training_steps=30)
    trainer(6, callbacks=[finder, rates], default_root_dir=tmp_path).fit(module, data)
    suggested, steps = finder.optimal_lr.suggestion(), 6 * data.steps_per_epoch
    assert rates.seen[-steps : -steps + 3] == pytest.approx([suggested] * 3)
