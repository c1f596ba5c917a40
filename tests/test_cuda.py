"""Every path that takes a device gives on CUDA what it gives on the CPU."""

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Trainer

import fairtrain
from tests.support import LOANS, Ladder, dropout_network, generated, loans

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no CUDA device"),
    pytest.mark.filterwarnings("ignore::fairtrain.FairtrainWarning"),
]


@pytest.mark.parametrize(
    "params",
    [
        {"searches": ["gradient", "latent", "nn"], "lambda_nawb": [0.5, 8], "n_seeds": 2},
        {"acf": True, "reweight": True, "reject_option": True},
        {"network": dropout_network, "searches": [Ladder()], "use_sensitive": True},
        {"objective": "demographic_parity"},
        {"incumbent": lambda rows: rows.income / 80_000 - rows.debt / 2, "threshold": 0.3},
    ],
    ids=["sweep", "chain", "own parts", "rates", "incumbent"],
)
def test_training_is_as_accurate_as_on_the_cpu(params):
    X_test, y_test = loans(4000, seed=1)
    on_gpu, on_cpu = (
        fairtrain.FairClassifier(**LOANS, epochs=6, accelerator=name, **params).fit(*loans(2000))
        for name in ("gpu", "cpu")
    )
    assert on_gpu.score(X_test, y_test) == pytest.approx(on_cpu.score(X_test, y_test), abs=0.025)


def test_every_search_finds_the_cpus_burden():
    X, y, columns = generated(0)
    X["ratio"] = X.u / (1 + X.x1.abs())
    model = fairtrain.FairClassifier(**columns, lambda_nawb=0, epochs=8).fit(X, y)
    on_gpu, on_cpu = (fairtrain.audit(model, X, y, device=d).by_group for d in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu.burden, on_cpu.burden, rtol=0.2)
    np.testing.assert_allclose(on_gpu.burden["gradient"], on_cpu.burden["gradient"], rtol=0.02)


def test_a_training_step_never_waits_for_the_device():
    X, y = loans(700)
    data = fairtrain.FairDataModule(X.assign(load=X.debt / X.income), y, **LOANS)
    module = fairtrain.FairModule(data, [0.5, 2], searches=["gradient", "latent", "nn"])
    Trainer(max_epochs=2, accelerator="gpu", devices=1, barebones=True).fit(module, data)
    batch = [part.cuda() for part in next(iter(data.train_dataloader()))]
    module.cuda().training_step(batch, 0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = module.training_step(batch, 0) + module.training_step(batch, 1)
        loss.backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


def test_nawb_loss_gives_the_cpus_gradient():
    def compute_gradient(device):
        torch.manual_seed(0)
        loss = fairtrain.NAWBLoss(*loans(600), **LOANS, warmup=1).to(device)
        network = torch.nn.Linear(loss.n_inputs, 1).to(device)
        loss(network)
        return torch.autograd.grad(loss(network), network.weight)[0].cpu()

    assert torch.cosine_similarity(compute_gradient("cuda"), compute_gradient("cpu")) > 0.98


@pytest.mark.with_frontier
def test_the_command_line_trains_the_frontier(cli):
    cli("train", "dataset=compas", "epochs=3", "trainer.accelerator=gpu", "output_dir=run")
    frontier = pd.read_csv("run/frontier.csv")
    assert {"group_aware", "fnr_penalty"} < set(frontier.model) and frontier.gap.notna().all()
