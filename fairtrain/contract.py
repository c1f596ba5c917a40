"""The promises that every search, cost and objective keeps, as a test that you can run on yours."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fairtrain.data.declaration import Declaration
from fairtrain.data.encoding import Encoder
from fairtrain.data.inference import infer_schema
from fairtrain.errors import FairtrainError
from fairtrain.penalty.objectives import Objective, as_objective
from fairtrain.precision import use_plain_torch
from fairtrain.recourse.cchvae import CCHVAE
from fairtrain.recourse.cost import Cost, Percentile, as_cost
from fairtrain.recourse.decision import Decision, MarginDecision
from fairtrain.recourse.exact.structure import Network, Structure
from fairtrain.recourse.finder import CounterfactualFinder
from fairtrain.recourse.pool import Pool
from fairtrain.recourse.searches import Search, as_search
from fairtrain.recourse.searches.surrogates import SurrogateBatch
from fairtrain.recourse.space import Space

ROWS, PEOPLE = 600, 40
FEWEST_SOLVED = 0.5  # raising the income, or several features together, solves everyone
Promises = Iterator[tuple[Any, str]]  # whether each is kept, and what it is


@use_plain_torch()
def check_part(part: Search | Cost | Objective) -> None:
    """Try ``part`` on a small table, and raise a ``FairtrainError`` if it breaks a promise.

    >>> import fairtrain
    >>> check_part(fairtrain.Range())
    >>> class Signed(fairtrain.Objective):
    ...     def __call__(self, awb):
    ...         return awb[..., 0] - awb[..., 1]
    >>> check_part(Signed())
    Traceback (most recent call last):
    fairtrain.errors.FairtrainError: Signed must be finite, and never negative.
    """
    if isinstance(part, Cost):
        promises = _check_cost(as_cost(part))
    elif isinstance(part, Objective):
        promises = _check_objective(as_objective(part))
    elif isinstance(part, Search):
        promises = _check_search(as_search(part))
    else:
        raise FairtrainError(f"Give an object of a Search, a Cost or an Objective, not {part!r}.")
    for is_kept, promise in promises:
        if not is_kept:
            raise FairtrainError(f"{type(part).__name__} must {promise}.")


def _check_cost(cost: Cost) -> Promises:
    encoder, rows = _generate_loans()
    space = Space(encoder, cost)  # which refuses positions that fall, or are not finite
    people, others = rows[:PEOPLE], rows[PEOPLE : 2 * PEOPLE]
    legal = space.legalise(space.as_candidates(others), people)
    distances = space.distance(legal, people)
    yield (distances > 0).equal((legal != people).any(1)), "charge something for every move"
    again = Space(encoder, cost).distance(legal, people)
    yield again.equal(distances), "give the same positions each time"
    found = CounterfactualFinder(space, MarginDecision(_compute_margin)).find(
        "gradient", _select_rejected()
    )
    yield found.found.all(), "let the gradient search reach everyone who has a way in"


def _check_objective(objective: Objective) -> Promises:
    random = torch.Generator().manual_seed(0)
    for groups in (2, 5):
        awb = torch.rand(6, 3, groups, generator=random)
        awb[0], awb[1, :, 0], awb[2] = 0, 0, 0.5  # no burden, none in one group, the same for all
        given = awb.clone().requires_grad_()
        with torch.enable_grad():
            values = objective(given * 1)
            yield getattr(values, "shape", None) == awb.shape[:-1], "map [..., groups] to [...]"
            yield (values.isfinite() & (values >= 0)).all(), "be finite, and never negative"
            yield values.requires_grad, "be differentiable"
            (slopes,) = torch.autograd.grad(values.sum(), given)
        yield slopes.isfinite().all(), "have a finite gradient, even where the groups are equal"
        yield slopes.any(), "have a gradient that is not zero everywhere"
        yield objective(awb[4]).allclose(values[4]), "treat each leading entry on its own"


def _check_search(search: Search) -> Promises:
    encoder, rows = _generate_loans()
    space, people = Space(encoder, Percentile()), _select_rejected()
    pool = Pool.of(rows, (_compute_margin(rows) > 0).numpy(), seed=0)
    vae = CCHVAE.fit(space, rows, seed=0) if "vae" in search.needs else None
    decision = (
        _Linear(_compute_margin) if {"gradients", "structure"} & {*search.needs} else _Opaque()
    )
    finder = CounterfactualFinder(space, decision, pool if "pool" in search.needs else None, vae)
    try:
        first, second = (finder.find(search, people) for _ in range(2))
    except (AttributeError, TypeError) as error:
        if "NoneType" in str(error):
            yield False, 'list what it uses in needs: any of "gradients", "pool" and "vae"'
        raise
    share = first.found.float().mean()
    yield share >= FEWEST_SOLVED, f"find a way in for half of an easy case, not for {share:.0%}"
    yield first.points.equal(second.points), "draw at random from state.normal or state.uniform"
    if "structure" in search.needs:  # a proof is for audits alone
        bound = first.lower_bound
        yield bound is not None and (bound <= first.distance).all(), "prove a bound from below"
        return

    # Two members, the second of which is more lenient.
    shifts, both = torch.tensor([[0.0], [0.3]]), people.expand(2, -1, -1)
    batch = SurrogateBatch(
        space=space,
        people=both,
        margin=lambda points: _compute_margin(points) + shifts,
        margin_of=lambda member: lambda points: _compute_margin(points) + shifts[member],
        softness=torch.full((2, 1), 0.1),
        blur=torch.full((2, 1), 0.2),
        neighbours=space.as_candidates(rows[_compute_margin(rows).topk(3).indices]).expand(
            2, PEOPLE, 3, -1
        ),
        pool=lambda: pool,
        vae=vae,
        seed=0,
    )
    with torch.no_grad():
        burden = search.surrogate(batch)
    yield burden.distance.shape == (2, PEOPLE), "give distances [members, n] in its surrogate"
    is_rejected = batch.margin(both) <= 0
    yield (burden.distance > 0).equal(is_rejected), "charge just the rejected in its surrogate"
    with torch.enable_grad():
        rise = torch.zeros(burden.points.shape[:-1], requires_grad=True)
        (slopes,) = torch.autograd.grad(burden.change(rise).sum(), rise)
    yield slopes.sum() < 0, "have a surrogate whose distances fall as the scores rise"


class _Linear(MarginDecision):
    def structure(self, space: Space, people: Tensor, ids: Tensor) -> Structure:
        origin, axes = torch.zeros(1, people.shape[1]), torch.eye(people.shape[1])
        weights, bias = _compute_margin(axes) - _compute_margin(origin), _compute_margin(origin)
        return Network([(weights[:, None].numpy(), bias.numpy())], np.zeros(len(people)))


class _Opaque(Decision):
    def accepts(self, points: Tensor, ids: Tensor) -> Tensor:
        return MarginDecision(_compute_margin).accepts(points, ids)


@cache
def _generate_loans() -> tuple[Encoder, Tensor]:
    """A real number, a count with blanks, a one-way ordinal, a category and a fixed age."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "income": rng.uniform(1000, 9000, ROWS),
            "debts": pd.Series(rng.integers(6, size=ROWS)).mask(rng.random(ROWS) < 0.05),
            "education": rng.choice(["school", "college", "degree"], ROWS),
            "job": rng.choice(["clerk", "driver", "nurse"], ROWS),
            "age": rng.uniform(20, 70, ROWS),
        }
    )
    declared = Declaration(
        fixed=("age",),
        increase_only=("education",),
        higher_is_better=("income",),
        ordinal={"education": ("school", "college", "degree")},
    )
    encoder = Encoder.fit(table, infer_schema(table, declared, False, need_groups=False))
    return encoder, torch.from_numpy(encoder.encode(table))


def _compute_margin(points: Tensor) -> Tensor:
    income, debts, education = points[..., :3].unbind(-1)
    return 4 * income - 0.5 * debts + education - 2.5


def _select_rejected() -> Tensor:
    _, rows = _generate_loans()
    return rows[_compute_margin(rows) < 0][:PEOPLE]
