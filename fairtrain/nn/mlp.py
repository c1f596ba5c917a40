"""MLPs stacked on a leading axis, so that many of them train in one pass."""

import copy
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn

from fairtrain.nn.stack import InputLayer, Stack, count_outputs


class StackedMLP(Stack):
    """ReLU networks with weights ``[members, in, out]`` and biases ``[members, 1, out]``."""

    def __init__(
        self,
        input_layer: InputLayer,
        weights: Sequence[Tensor],
        biases: Sequence[Tensor],
        is_desired: Sequence[bool] = (),
    ) -> None:
        super().__init__(input_layer, is_desired)
        self.weights, self.biases = nn.ParameterList(weights), nn.ParameterList(biases)

    @classmethod
    def initialise(
        cls,
        input_layer: InputLayer,
        hidden: Sequence[int],
        is_desired: Sequence[bool],
        seeds: Sequence[int],
        desired_share: float = 0.5,
    ) -> Self:
        """A member for each seed; its weights depend on that seed alone."""
        randoms = [torch.Generator().manual_seed(seed) for seed in seeds]

        def uniform(rows: int, columns: int, fan_in: int) -> Tensor:
            draws = torch.stack([torch.rand(rows, columns, generator=r) for r in randoms])
            return (2 * draws - 1) / fan_in**0.5

        sizes = list(pairwise([len(input_layer.sources), *hidden, count_outputs(is_desired)]))
        weights = [uniform(inputs, width, inputs) for inputs, width in sizes]
        biases = [uniform(1, width, inputs) for inputs, width in sizes]
        return cls(input_layer, weights, biases, is_desired).start_at(desired_share)

    @property
    def output_biases(self) -> Tensor:
        return self.biases[-1]

    def member(self, index: int) -> Self:
        weights = [weight.detach()[index, None].clone() for weight in self.weights]
        biases = [bias.detach()[index, None].clone() for bias in self.biases]
        return type(self)(self.input_layer, weights, biases, self.is_desired).requires_grad_(False)

    def with_inputs(self, places: Tensor, width: int) -> Self:
        def placed(values: Tensor, axis: int) -> Tensor:
            shape = [*values.shape[:axis], width, *values.shape[axis + 1 :]]
            return values.new_zeros(shape).index_copy_(axis, places, values)

        old = self.input_layer
        effects = None if old.effects is None else placed(old.effects, 1)
        sources = None if old.ramp_sources is None else places[old.ramp_sources]
        input_layer = InputLayer(
            placed(old.scale, 0), placed(old.shift, 0), effects, old.ramps, sources
        )
        plain, of_ramps = self.weights[0].detach().tensor_split([len(old.scale)], 1)
        weights = [torch.cat([placed(plain, 1), of_ramps], 1), *self.weights[1:]]
        network = type(self)(input_layer, weights, list(self.biases), self.is_desired)
        return network.requires_grad_(False)

    def forward(self, rows: Tensor) -> Tensor:
        layers = list(zip(self.weights.parameters(), self.biases.parameters(), strict=True))
        values = self.input_layer(rows).expand(len(layers[0][0]), -1, -1)
        for weight, bias in layers[:-1]:
            values = torch.baddbmm(bias, values, weight).relu_()
        weight, bias = layers[-1]
        return torch.baddbmm(bias, values, weight)

    def most_precise(self) -> Self:
        return copy.deepcopy(self).double()

    @torch.no_grad()
    def rescale_outputs(self, scale: float, shift: float) -> None:
        self.weights[-1].mul_(scale)
        self.biases[-1].mul_(scale).add_(shift)

    @torch.no_grad()
    def load_member(self, index: int, source: Self) -> None:
        for weights, copied in zip(self.parameters(), source.parameters(), strict=True):
            weights[index] = copied[0]
        # An input that the source ignores starts with no effect here either.
        layer = source.input_layer
        self.weights[0][index, layer.scale[layer.sources] == 0] = 0


def compute_default_weight_decay(n_rows: int, width: int) -> float:
    """Stronger on small and on wide tables, which a network would otherwise learn by heart."""
    return max(min(40 / math.sqrt(n_rows), 3), min(60 * width / n_rows, 8))
