"""Several networks' people, searched at once."""

from dataclasses import replace

import pytest
import torch

from fairtrain.recourse.batching import find_batched
from fairtrain.recourse.searches import BUILT_IN, as_search
from tests.support import encode, loans


@pytest.mark.parametrize("method", [name for name, s in BUILT_IN.items() if s.runs_together])
def test_each_person_is_judged_by_their_own_network(lender, method):
    models = [replace(lender.model_, cut=cut) for cut in (1.0, -50.0, -0.5)]  # one rejects nobody
    rows = encode(lender.model_.encoder, loans(1000, seed=3)[0])
    people, finders = (
        [rows[~m.predict(rows).accepted] for m in models],
        [m.finder() for m in models],
    )
    together = find_batched(finders, as_search(method), people)
    for model, finder, own, found in zip(models, finders, people, together, strict=True):
        alone = finder.find(method, own)
        assert found.points.shape == own.shape
        if len(own):
            assert model.predict(found.points[found.found]).accepted.all()
            assert found.distance.mean().item() == pytest.approx(alone.distance.mean().item(), 0.05)
        if method in ("gradient", "nn"):  # the others draw lots
            torch.testing.assert_close(found.distance, alone.distance, atol=1e-3, rtol=0)
