"""Moves of one feature, scored by the margin itself, and the cheapest sums of them."""

from functools import lru_cache

import torch
from torch import Tensor

from fairtrain.recourse.margin import Margin
from fairtrain.recourse.space import Space

MOVE_COUNT = 6  # of each scalar, each way
SHORTEST_MOVE = 0.03  # of its room; the others grow geometrically
MAX_SCORED_CELLS = 16_000  # of a person's single moves; beyond it, the slope estimates their gains
MULTIPLIER_COUNT = 10


class SingleMoves:
    """The options of a space: each allowed way of each scalar, and then each level.

    Attributes:
        columns: ``[options]``: the column that an option sets.
        axes, kept: ``[options, width]``: that column as a one-hot row, and those that it leaves.
        blocks: The options of each category.
    """

    def __init__(self, space: Space) -> None:
        encoder, self.space = space.encoder, space
        columns = (space.way_indices % max(space.n_scalars, 1)).tolist()
        names, self.way_count = [encoder.scalars[index].name for index in columns], len(columns)
        self.blocks = []
        for column, block in zip(encoder.blocks, space.blocks, strict=True):
            self.blocks.append(slice(len(columns), len(columns) + len(column.levels)))
            columns += range(block.start, block.start + len(column.levels))
            names += [column.name] * len(column.levels)
        self.columns = torch.tensor(columns, device=space.device)
        self.axes = torch.eye(encoder.width, dtype=space.dtype, device=space.device)[self.columns]
        self.kept = torch.ones_like(self.axes)
        for row, name in zip(self.kept, names, strict=True):
            row[encoder.slices[name]] = 0
            row[encoder.flags.get(name, slice(0))] = 0
        repeats = torch.tensor([MOVE_COUNT] * self.way_count + [1] * (len(names) - self.way_count))
        self.options = torch.repeat_interleave(repeats).to(space.device)  # of each move
        self.is_scored = len(self.options) * encoder.width <= MAX_SCORED_CELLS

    def combine(self, margin: Margin, people: Tensor, margins: Tensor, slopes: Tensor) -> Tensor:
        """``[members, n, k, movable columns]``: ever costlier sums of each feature's best move.

        Each maximises ``multiplier * gain - cost^2``. Last is the cheapest move that is enough.
        """
        space, own, way_count = self.space, people[:1, :, None], self.way_count
        shares = SHORTEST_MOVE ** torch.linspace(1, 0, MOVE_COUNT, device=own.device)[:, None]
        fall, rise = space.room(own)
        ends = space.moved(own, torch.cat([-fall * shares, rise * shares], 2))
        ends = space.legalise(ends, own, follow_links=False)[..., : space.n_scalars]
        values, changes, costs = (
            torch.cat(table.chunk(2, 2), 3).index_select(3, space.way_indices).mT
            for table in (ends, ends - own[..., : space.n_scalars], space.scalar_costs(ends, own))
        )  # [1, n, ways, moves]
        levels = own.new_ones(*own.shape[:2], len(self.columns) - way_count)
        values = torch.cat([values.flatten(2), levels], 2)
        gains = self._compute_gains(margin, own, values, margins, slopes)

        scalar_gains = gains[..., : way_count * MOVE_COUNT].unflatten(2, (way_count, MOVE_COUNT))
        squares, offset = costs.square(), way_count * (MOVE_COUNT - 1)
        pace = (scalar_gains.clamp(min=0).square() / squares.clamp(min=1e-6)).amax(3).sum(2)
        if self.blocks:  # a category's one option is its best level
            best = [gains[..., offset:][..., block].max(2) for block in self.blocks]
            switch_gains = torch.stack([gain for gain, _ in best], 2)
            options = [i + block.start for (_, i), block in zip(best, self.blocks, strict=True)]
            switch_squares = space.switch_costs(own[:, :, 0])
            pace = pace + (switch_gains.clamp(min=0).square() / switch_squares).sum(2)
        # If gains were linear in costs, the multiplier would be twice the need over the pace.
        octaves = torch.linspace(0, 7, MULTIPLIER_COUNT, device=own.device)
        multipliers = (margins.abs().clamp(min=0.02) / pace.clamp(min=1e-9))[..., None] * 2**octaves
        multipliers[..., -1] *= 1e3
        worth, choice = torch.addcmul(
            -squares[:, :, None], multipliers[..., None, None], scalar_gains[:, :, None]
        ).max(4)
        chosen = changes[:, :, None].expand(*choice.shape, -1).gather(4, choice[..., None])[..., 0]
        axes = self.axes[:, : space.n_movable]
        moves = (chosen * (worth > 0)) @ axes[:way_count]
        # Every single move, as its squared cost, its change and its option.
        singles = [(squares.flatten(2), scalar_gains.flatten(2), changes.flatten(2))]
        indices = [self.options[: way_count * MOVE_COUNT].expand_as(singles[0][1])]
        if self.blocks:  # a 2 outranks the person's own level when the point is made legal
            switched = (
                multipliers[..., None] * switch_gains[:, :, None] > switch_squares[:, :, None]
            )
            indices.append(torch.stack(options, 2))
            columns = self.columns[indices[-1]][:, :, None].expand_as(switched)
            moves.scatter_add_(3, columns, 2 * switched.to(moves))
            singles.append((switch_squares, switch_gains, torch.full_like(switch_squares, 2)))
        squares, gains, changes = (torch.cat(part, 2) for part in zip(*singles, strict=True))
        cheapest = squares.where(gains > -margins[..., None], torch.inf).argmin(2, keepdim=True)
        alone = axes[torch.cat(indices, 2).gather(2, cheapest)]
        alone *= changes.expand_as(gains).gather(2, cheapest)[..., None]
        return own[..., : space.n_movable] + torch.cat([moves, alone], 2)

    def _compute_gains(
        self, margin: Margin, own: Tensor, values: Tensor, margins: Tensor, slopes: Tensor
    ) -> Tensor:
        """``[members, n, moves]``: the rise in margin when each move sets its one of ``values``."""
        if not self.is_scored:
            lost = ((slopes * own[:, :, 0]) @ (1 - self.kept).T)[..., self.options]
            return values * slopes[..., self.columns[self.options]] - lost
        kept, axes = self.kept[self.options], self.axes[self.options]
        points = self.space.links.follow(
            (own * kept).addcmul_(values[..., None], axes), own, bool(self.space.links)
        )
        return margin(points.flatten(1, 2)).view(*margins.shape, -1) - margins[..., None]


@lru_cache(maxsize=4)
def get_single_moves(space: Space) -> SingleMoves:
    """Built once, since that needs the host."""
    return SingleMoves(space)
