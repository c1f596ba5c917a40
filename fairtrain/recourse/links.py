"""Derived features on encoded vectors: their values after a move, and their gradient."""

import math
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor

from fairtrain.data.column import Column
from fairtrain.data.encoding import Encoder
from fairtrain.data.formula import calculate
from fairtrain.data.links import find_roots
from fairtrain.recourse.margin import Margin

SLACK = 1e-6  # in encoded units
PULLBACK = 0.995  # of the way to a limit, which leaves room for rounding


class Links:
    """Those of ``encoder``'s derived features that can change."""

    def __init__(self, encoder: Encoder, device: torch.device | str = "cpu") -> None:
        self.encoder, self.columns = encoder, {c.name: c for c in encoder.features}
        self.derived, moving = list[Column](), {column.name for column in encoder.scalars}
        for column in encoder.derived:
            if moving.intersection(column.feature.parts):
                self.derived.append(column)
                moving.add(column.name)
        # Made once, since a copy to the device on each call would make the host wait for it.
        constant = partial(torch.tensor, dtype=torch.float64, device=device)
        self.bands = {
            c.name: (constant(c.feature.cuts), constant(c.feature.bands)) for c in self.derived
        }
        self.bounds = {c.name: _get_encoded_bounds(c) for c in self.derived}
        # By formula: which of the scalars it rests on.
        features = {column.name: column.feature for column in encoder.features}
        self.roots = {
            c.name: constant([s.name in find_roots(c.feature, features) for s in encoder.scalars])
            > 0
            for c in self.derived
            if not c.feature.cuts
        }

    def __bool__(self) -> bool:
        return bool(self.derived)

    def _get_index(self, name: str) -> int:
        return self.encoder.slices[name].start

    def follow(self, points: Tensor, people: Tensor, check: bool = True) -> Tensor:
        """``points``, with each derived value set from its parts wherever one of them has moved.

        To ``check`` is to undo a move that leaves one undefined, or takes it past its own limits.
        """
        flags, illegal = self.encoder.flags, torch.zeros_like(points[..., 0], dtype=torch.bool)
        for column in self.derived:
            feature, index = column.feature, self._get_index(column.name)
            indices = [self._get_index(name) for name in feature.parts]
            moved = reduce(torch.logical_or, (points[..., p] != people[..., p] for p in indices))
            for name in flags.keys() & set(feature.parts):
                moved &= points[..., flags[name]] == 0
            new, own = (
                _scale_values(column, self._value(column, points)).to(points),
                people[..., index],
            )
            low, high = self._limits(column, people)
            illegal |= moved & ~((new >= low) & (new <= high) & new.isfinite())
            points[..., index] = new.where(moved, own)
            if column.has_flag:
                points[..., flags[column.name]] = people[..., flags[column.name]] * ~moved
        return torch.where(illegal[..., None], people, points) if check else points

    def compute_legal_shares(self, points: Tensor, people: Tensor) -> Tensor:
        """``[..., scalars]``: about how much of each scalar's move keeps the formulas in limits."""
        points, shares = self.follow(points.clone(), people, check=False), []
        for name, is_root in self.roots.items():
            new, own = (rows[..., self._get_index(name)] for rows in (points, people))
            allowed = new.clamp(*self._limits(self.columns[name], people))
            share = (
                (PULLBACK * (allowed - own) / (new - own)).nan_to_num(0).where(allowed != new, 1)
            )
            shares.append(torch.where(is_root, share[..., None], 1))
        return reduce(torch.minimum, shares)

    def _limits(self, column: Column, people: Tensor) -> tuple[Tensor, Tensor]:
        """A value that is already beyond one of them may not go farther."""
        feature, own = column.feature, people[..., self._get_index(column.name)]
        reach = (feature.largest_change or math.inf) / column.span
        low = own - (0 if feature.change in ("fixed", "increase") else reach)
        high = own + (0 if feature.change in ("fixed", "decrease") else reach)
        if column.has_flag:
            is_blank = people[..., self.encoder.flags[column.name]] > 0
            low, high = low.masked_fill(is_blank, -math.inf), high.masked_fill(is_blank, math.inf)
        lowest, highest = self.bounds[column.name]
        low = low if lowest is None else low.maximum(own.clamp(max=lowest))
        high = high if highest is None else high.minimum(own.clamp(min=highest))
        return low - SLACK, high + SLACK

    def limits(self, person: Tensor) -> Iterator[tuple[int, float, float]]:
        """The place, and the lowest and highest value, of each derived feature that has any."""
        for column in self.derived:
            low, high = map(float, self._limits(column, person))
            if math.isfinite(low) or math.isfinite(high):
                yield self._get_index(column.name), low, high

    def _value(self, column: Column, points: Tensor) -> Tensor:
        feature, parts = column.feature, {}
        for name in feature.parts:
            value = _unscale_values(self.columns[name], points[..., self._get_index(name)].double())
            parts[name] = (
                value.round() if self.columns[name].feature.kind in ("count", "ordinal") else value
            )
        if feature.cuts:
            (source,) = parts.values()
            cuts, bands = self.bands[column.name]
            return bands.take(torch.bucketize(source.contiguous(), cuts, right=True))
        value = calculate(feature.formula, parts)
        return value if feature.decimals is None else value.round(decimals=feature.decimals)

    def through(self, margin: Margin) -> Margin:
        """``margin``, whose gradient in a part is its whole effect, and in a derived feature 0."""

        def whole(points: Tensor) -> Tensor:
            if not points.requires_grad:
                return margin(points)
            points = points.clone()
            points.register_hook(lambda slopes: slopes.nan_to_num(0, 0, 0))
            for column in self.derived:
                index = self._get_index(column.name)
                change = _scale_values(column, self._smooth_value(column, points))
                own = points[..., index].detach() + (change - change.detach()).nan_to_num(0, 0, 0)
                points = points.select_scatter(own, -1, index)
            return margin(points)

        return whole if self else margin

    def _smooth_value(self, column: Column, points: Tensor) -> Tensor:
        """Without rounding, and with bands as their mean slope."""
        feature = column.feature
        parts = {
            n: _unscale_values(self.columns[n], points[..., self._get_index(n)])
            for n in feature.parts
        }
        if not feature.cuts:
            return calculate(feature.formula, parts)
        ((name, source),) = parts.items()
        slope = (feature.bands[-1] - feature.bands[0]) / self.columns[name].span
        return feature.bands[0] + slope * (source - self.columns[name].minimum)


def _get_encoded_bounds(column: Column) -> list[float | None]:
    """The training range, unless bounds are declared. A band cannot leave that range."""
    feature = column.feature
    ends = (feature.low, feature.high) if feature.cuts else column.bounds
    return [None if end is None else float(column.scale(np.array(end))) for end in ends]


def _scale_values(column: Column, values: Tensor) -> Tensor:
    return _apply_knees(column, (values - column.minimum) / column.span, *column.slopes)


def _unscale_values(column: Column, encoded: Tensor) -> Tensor:
    return (
        _apply_knees(column, encoded, *(1 / slope for slope in column.slopes)) * column.span
        + column.minimum
    )


def _apply_knees(column: Column, scaled: Tensor, down: float, up: float) -> Tensor:
    if not column.is_squeezed:
        return scaled
    inside = scaled.clamp(*column.knees)
    return inside + (scaled - inside) * torch.where(scaled < inside, down, up)
