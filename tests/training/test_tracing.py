"""The training step has fixed shapes and never waits for the host, as a CUDA graph needs."""

import copy
from functools import partial

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import fairtrain
from tests.support import LOANS, loans

# Values read by the host, shapes that follow values, and tensors that are made on the host.
HOST = ("_local_scalar_dense", "nonzero", "masked_select", "unique", "lift_fresh")


def awkward_table():
    """With blanks, a banding, a ratio, limits on changes and a feature of no clear direction."""
    X, y = loans(700)
    X = X.assign(load=X.debt / X.income, band=(X.income > 30_000) * 1 + (X.income > 50_000))
    X["noise"] = (X.index * 7919 % 101).astype(float).where(X.index % 9 > 0)
    derived = {"load": "debt / income", "band": "income"}
    return X, y, LOANS | {"derived": derived, "step_size": {"income": 500}}


@pytest.mark.parametrize("n_classes", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_a_traced_step_replays_as_the_steps_after_it_would_run(n_classes):
    X, y, columns = awkward_table()
    if n_classes == 3:
        y = y.mask((y == "default") & (X.age > 50), "late")
    data = fairtrain.FairDataModule(X, y, **columns)
    traced = fairtrain.FairModule(data, [0.3, 0.9], searches=["gradient", "latent", "nn"])
    traced.prepare(torch.device("cpu"))
    traced.on_train_epoch_start()
    traced.start_members()
    batches = list(data.train_dataloader())
    assert len({tuple(part.shape for part in batch) for batch in batches}) == 1
    assert traced.penalty.unclear_mask is not None

    def build_steps(module):
        """One step that searches, and one that scores the same points again."""
        rate = torch.tensor(0.01)
        optimizer = torch.optim.Adam(module.penalised.parameters(), rate, fused=True)

        def closure(batch, index):
            optimizer.zero_grad()
            module.training_step(batch, index).backward()

        def run_steps(*batch):
            for index in range(2):
                module.update(optimizer, partial(closure, batch, index))

        run_steps(*batches[0])  # Adam makes its state
        return run_steps, rate

    eager = copy.deepcopy(traced)
    (steps, rate), (eager_steps, eager_rate) = build_steps(traced), build_steps(eager)
    graph = make_fx(steps)(*batches[1])
    eager_steps(*batches[1])
    assert not [node for node in graph.graph.nodes if any(w in str(node.target) for w in HOST)]

    before = copy.deepcopy(traced.penalised.state_dict())
    for batch in batches[2:5]:
        for own_rate in (rate, eager_rate):
            own_rate.mul_(0.8)
        with torch.no_grad():
            graph(*batch)
        eager_steps(*batch)
    torch.testing.assert_close(traced.state_dict(), eager.state_dict())
    assert not torch.equal(before["weights.0"], traced.penalised.weights[0])
    assert (traced.penalty.step_count, traced.penalty.search_count) == (10, 5)
