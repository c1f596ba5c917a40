"""The regulariser's gradients against finite differences."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from scipy.optimize import minimize

import fairtrain
from fairtrain.penalty.quantiles import QuantileMap
from fairtrain.recourse.cost import Range
from fairtrain.recourse.searches import single_moves, surrogates
from fairtrain.recourse.searches.boundary import search_boundary
from fairtrain.recourse.space import Space
from tests.support import LOANS, encode, encoder_for, loans


def smooth_margin(weights, points):
    hidden = torch.tanh(points @ weights[:12].view(3, 4) + weights[12:16])
    return hidden @ weights[16:20] + points @ weights[20:23] + weights[23]


def exact_distance(weights, person):
    """By a general constrained optimiser, which shares nothing with the search."""
    boundary = {"type": "eq", "fun": lambda x: smooth_margin(weights, torch.tensor(x)).item()}
    solved = minimize(
        lambda x: ((x - person) ** 2).sum(),
        person,
        bounds=[(0, 1)] * 3,
        constraints=boundary,
        tol=1e-14,
    )
    return np.sqrt(solved.fun)


@pytest.mark.parametrize(
    "person",
    [[0.3, 0.3, 0.3], [0.2, 0.5, 0.1], [0.95, 0.0, 0.0]],
    ids=["inside", "other", "at a bound"],
)
def test_the_relaxed_distances_gradient_equals_finite_differences(person):
    weights = 0.3 * torch.randn(24, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    weights[20:] = torch.tensor([2.0, 3.0, 2.5, -4.2])
    learnt = weights.float().requires_grad_()
    space = Space(
        encoder_for(pd.DataFrame(np.linspace([0.0] * 3, [1.0] * 3, 3), columns=list("abc"))),
        Range(),
    )
    with torch.no_grad():
        burden = search_boundary(
            lambda x: smooth_margin(learnt, x),
            space,
            torch.tensor([[person]]),
            blur=torch.tensor([[0.002]]),
        )
    distance = burden.distance + burden.change(smooth_margin(learnt, burden.points))
    distance.backward()

    person = np.array(person)
    steps = 1e-4 * torch.eye(24, dtype=torch.float64)
    slopes = [
        (exact_distance(weights + h, person) - exact_distance(weights - h, person)) / 2e-4
        for h in steps
    ]
    assert distance.item() == pytest.approx(exact_distance(weights, person), rel=1e-3)
    np.testing.assert_allclose(learnt.grad, slopes, rtol=0.01, atol=1e-3)


def test_the_nearest_accepted_candidate_and_its_softened_slope():
    space = Space(encoder_for(pd.DataFrame({"x": [0, 0.5, 1]})), Range())
    people, candidates = torch.zeros(1, 1, 1), torch.tensor([0.7, 0.2]).view(1, 1, 2, 1)
    burden = surrogates.find_nearest_accepted(
        lambda x: x[..., 0] - 0.3, space, people, candidates, torch.tensor([[0.1]])
    )

    def softened(shift):
        """The mean distance under a logistic threshold; past the last candidate it is 1."""
        rejected = 1 / (1 + np.exp((np.array([0, 0.2, 0.7]) - 0.3 + shift) / 0.1))
        return rejected @ [0.2, 0.5, 0.3]

    shift = torch.zeros(1, requires_grad=True)
    burden.change(burden.points[..., 0] - 0.3 + shift).backward()
    assert burden.distance.item() == pytest.approx(0.7)
    assert shift.grad.item() == pytest.approx((softened(1e-5) - softened(-1e-5)) / 2e-5, rel=1e-3)


def test_the_gradient_sees_the_cliff_beyond_the_last_legal_value():
    """Only a count of 0 is accepted, and barely. If it were not, there would be no recourse."""
    space = Space(encoder_for(pd.DataFrame({"n": range(11)})), Range())
    burden = search_boundary(
        lambda x: 0.05 - 10 * x[..., 0], space, torch.tensor([[[0.2]]]), torch.tensor([[0.25]])
    )
    shift = torch.zeros(1, requires_grad=True)
    burden.change(shift.expand(1, 1, 3)).backward()
    assert burden.distance.item() == pytest.approx(0.2)
    # The cliff under a logistic threshold; and the last step of 0.1, spread over a margin of 1.
    cliff, step = (1 - 0.2) * stats.logistic.pdf(0.05, scale=0.25), 0.1 * (0.05 + 0.25) / 0.5
    assert shift.grad.item() == pytest.approx(-cliff - step, rel=1e-3)


def match_quantiles(scores, reference):
    weights = torch.full([512], 1 / 512)
    return QuantileMap(scores[:, :512], reference[:, :512], weights).apply(scores[:, 512:])


def test_only_a_change_in_the_order_of_the_scores_has_a_gradient():
    raw = torch.randn(1, 4512, generator=torch.Generator().manual_seed(0))
    raw[0, :512] = torch.from_numpy(stats.norm.ppf((np.arange(512) + 0.5) / 512))
    change, helped, cut = (
        torch.zeros(4, requires_grad=True),
        torch.arange(4512) % 2,
        stats.norm.ppf(0.3),
    )
    flattening_below = (-0.5 - raw).clamp(min=0)
    scores = raw + change[0] + change[1] * raw + change[2] * flattening_below + change[3] * helped
    ((cut - match_quantiles(scores, raw)[:, 1::2]) / 0.2).sigmoid().mean().backward()
    # Half of the rows rise, so at a held rate they gain half of the normal density at the cut.
    assert change.grad[3].item() == pytest.approx(-stats.norm.pdf(cut) / 2, rel=0.2)
    np.testing.assert_allclose(change.grad[:3], 0, atol=0.01)


def test_stretching_tied_scores_has_no_gradient():
    stretch, raw = torch.ones(1, requires_grad=True), (torch.arange(1024.0) % 4)[None]
    matched = match_quantiles(stretch * raw, raw)
    (matched - 1.5).sigmoid().mean().backward()
    assert (matched < 1.5).float().mean() == 0.5
    assert stretch.grad.item() == pytest.approx(0, abs=0.01)


def test_weighted_quantiles_equal_those_of_repeated_rows():
    rng = np.random.default_rng(0)
    reference, counts = rng.normal(size=2048), rng.integers(1, 9, 2048)
    scores = np.exp(reference / 2 + rng.normal(size=2048) / 4) + counts / 8
    tensors = (
        torch.tensor(each) for each in (scores[None], reference[None], counts / counts.sum())
    )
    levels = [0.1, 0.3, 0.5, 0.8]
    points, expected = (np.quantile(each.repeat(counts), levels) for each in (scores, reference))
    np.testing.assert_allclose(
        QuantileMap(*tensors).apply(torch.tensor(points[None]))[0], expected, atol=0.03
    )


@pytest.mark.parametrize("max_cells", [single_moves.MAX_SCORED_CELLS, 0], ids=["scored", "slopes"])
def test_the_surrogate_is_near_the_full_search(lender, monkeypatch, max_cells):
    monkeypatch.setattr(single_moves, "MAX_SCORED_CELLS", max_cells)
    model = lender.model_
    rows = encode(model.encoder, loans(600, seed=3)[0])
    people, space = rows[~model.predict(rows).accepted], Space(model.encoder, model.cost)
    with torch.no_grad():
        burden = search_boundary(
            lambda x: model.network.score(x) - model.cut, space, people[None], torch.tensor([[0.1]])
        )
    assert (
        0.98
        < burden.distance.mean() / model.finder().find("gradient", people).distance.mean()
        < 1.08
    )


@pytest.mark.parametrize("search", ["gradient", "latent", "nn"])
def test_each_search_passes_a_gradient_through_its_distance(search, monkeypatch):
    def gradient():
        torch.manual_seed(0)
        loss = fairtrain.NAWBLoss(*loans(400), **LOANS, searches=[search], warmup=1)
        network = torch.nn.Linear(loss.n_inputs, 1)
        assert loss(network) == 0
        return torch.autograd.grad(loss(network), network.weight)[0]

    def of_acceptance_alone(burden, margins, of=None):
        return change(burden, margins, torch.sign)

    whole, change = gradient(), surrogates.Burden.change
    monkeypatch.setattr(surrogates.Burden, "change", of_acceptance_alone)
    assert torch.cosine_similarity(whole, gradient()) < 0.99 and whole.norm() > 0
