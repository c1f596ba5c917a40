"""Signs on a ReLU network's weights that make its score monotone in chosen inputs.

Half of each layer's units rise with every such input's better direction, and half fall. A weight's
sign is the product of its two ends' signs, so each path from an input to the score has that input's
sign. With units of both kinds the score can be convex or concave, and it stays a plain MLP.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from fairtrain.nn.mlp import StackedMLP
from fairtrain.nn.stack import Stack

CENTRING_ROWS = 4096


class MonotoneConstraint(nn.Module):
    """``signs`` ``[inputs]`` is 1 where the score must not fall, -1 where it must not rise, else 0.

    With several classes, the desired ones' logits rise and the others' fall.
    """

    def __init__(self, network: StackedMLP, signs: Tensor) -> None:
        super().__init__()
        hidden = [1 - 2 * (torch.arange(weight.shape[1]) % 2) for weight in network.weights[1:]]
        several = network.weights[-1].shape[-1] > 1
        outputs = 2 * torch.tensor(network.is_desired) - 1 if several else torch.ones(1)
        for layer, (before, after) in enumerate(
            pairwise([signs[network.input_layer.sources], *hidden, outputs])
        ):
            sign = before[:, None] * after
            limits = [torch.where(sign > 0, 0, -torch.inf), torch.where(sign < 0, 0, torch.inf)]
            self.register_buffer(f"limits_{layer}", torch.stack(limits), persistent=False)

    @torch.no_grad()
    def initialise(self, network: StackedMLP, rows: Tensor) -> None:
        """Give a new network's weights their signs, at the same mean score on the ``rows``."""
        values = network.input_layer(rows[:: len(rows) // CENTRING_ROWS + 1])
        layers = list(zip(network.weights, network.biases, self.buffers(), strict=True))
        for layer, (weight, bias, (low, high)) in enumerate(layers):
            weight.copy_(2 * weight.clamp(low, high) - weight)
            # Weights of one sign on units that are never negative would push many units dead.
            if layer:
                bias -= values.mean(-2, keepdim=True) @ weight
            values = (values @ weight + bias).relu_()

    @torch.no_grad()
    def project(self, network: Stack) -> None:
        """Call this after each of the optimiser's steps."""
        assert isinstance(network, StackedMLP)
        for weight, limits in zip(network.weights.parameters(), self.buffers(), strict=True):
            weight.clamp_(*limits)
