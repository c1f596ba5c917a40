"""One search for several networks' people at once, which spares most of its small operations.

Each person carries their network's number in one more column, which no search may change.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import torch
from torch import Tensor
from torch.nn import functional

from fairtrain.recourse.counterfactuals import Counterfactuals
from fairtrain.recourse.decision import MarginDecision
from fairtrain.recourse.finder import CounterfactualFinder
from fairtrain.recourse.margin import Margin
from fairtrain.recourse.searches import Search


def find_batched(
    finders: Sequence[CounterfactualFinder], search: Search, people: Sequence[Tensor]
) -> list[Counterfactuals]:
    """Each finder's result for its own ``people``. They must differ in their margins alone."""
    margins = [finder.decision.margin for finder in finders if finder.decision.margin]
    tagged = [functional.pad(own, (0, 1), value=number) for number, own in enumerate(people)]
    together = replace(finders[0], decision=MarginDecision(_dispatch_by_last_column(margins)))
    ids = torch.cat([torch.arange(len(own)) for own in people])
    found = together.find(search, torch.cat(tagged), ids)
    found = replace(found, points=found.points[:, :-1])
    ends = pairwise(accumulate(map(len, people), initial=0))
    return [found.take(slice(*own)) for own in ends]


def _dispatch_by_last_column(margins: Sequence[Margin]) -> Margin:
    def margin(points: Tensor) -> Tensor:
        rows = points.flatten(0, -2)
        numbers, counts = rows[:, -1].detach().long().unique_consecutive(return_counts=True)
        runs = zip(numbers.tolist(), rows[:, :-1].split(counts.tolist()), strict=True)
        values = [margins[number](own) for number, own in runs] or [rows[:, 0]]
        return torch.cat(values).view(points.shape[:-1])

    return margin
