"""Two guards against rewarding what should not be rewarded: an unclear feature, a worse value."""

from collections.abc import Callable

import torch
from torch import Tensor

from fairtrain.data.encoding import Encoder
from fairtrain.data.links import find_roots


def build_unclear_mask(encoder: Encoder) -> Tensor | None:
    """``[width]``: the columns of the features without a known direction, if there are any."""
    mask = torch.zeros(encoder.width, dtype=torch.bool)
    features = {column.name: column.feature for column in encoder.features}
    for column in encoder.features:
        roots = find_roots(column.feature, features)
        if any(features[root].direction == "unclear" for root in roots):
            mask[encoder.slices[column.name]] = True
            if column.has_flag:
                mask[encoder.flags[column.name]] = True
    return mask if mask.any() else None


def compute_reversal_loss(
    score: Callable[[Tensor], Tensor], encoder: Encoder, rows: Tensor, draws: Tensor
) -> Tensor:
    """``[members]``: the mean rise in score when one feature of each of ``rows`` gets worse.

    A network that is not monotone by construction is trained to keep this at zero. ``draws``
    ``[2, n]`` are uniform, and select each row's feature and how much worse it gets.
    """
    signs = rows.new_tensor(encoder.signs)
    directed = signs.nonzero()[:, 0]
    index = directed[(draws[0] * len(directed)).long().clamp_(max=len(directed) - 1), None]
    values = rows.gather(1, index)
    worst = torch.where(signs[index] > 0, values.clamp(max=0), values.clamp(min=1))
    # Cubed, since on a long-tailed feature most moves that people make are short.
    worse = rows.scatter(1, index, values.lerp(worst, draws[1, :, None] ** 3))
    before, after = score(torch.cat([rows, worse])).chunk(2, 1)
    return (after - before).relu().mean(1) * len(directed)
