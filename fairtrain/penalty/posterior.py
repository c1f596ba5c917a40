"""The probability of each (group, outcome) given a row's inputs.

Over the labels as they are, the penalty would teach a network the training set's few false
negatives. Weighting each row by these probabilities has the same mean, and generalises.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fairtrain.nn.mlp import StackedMLP, compute_default_weight_decay
from fairtrain.nn.stack import InputLayer

STEPS = 500


@torch.inference_mode(False)
@torch.enable_grad()
def estimate_probabilities(
    inputs: Tensor, targets: Tensor, weights: np.ndarray, seed: int
) -> np.ndarray:
    """``[n, events]``, from the boolean ``targets`` of that shape. The MLP is never deployed."""
    random, factors = torch.Generator().manual_seed(seed), torch.from_numpy(weights).float()
    input_layer, event_count = InputLayer.fit(inputs, inputs.shape[1]), targets.shape[1]
    network = StackedMLP.initialise(input_layer, (32, 32), (False, True), [seed])
    network.weights[-1] = network.weights[-1].detach().repeat(1, 1, event_count)
    network.biases[-1] = torch.zeros(1, 1, event_count)
    # Outside the network, so that weight decay pulls toward the prior and not toward even odds.
    prior = (factors @ targets.float() / factors.sum()).logit(1e-6)
    optimiser = torch.optim.AdamW(
        network.parameters(),
        weight_decay=compute_default_weight_decay(*inputs.shape) / 5,
        fused=True,
    )
    for step, batch in enumerate(torch.randint(len(inputs), (STEPS, 512), generator=random)):
        optimiser.param_groups[0]["lr"] = 0.015 * (1 - step / STEPS)
        optimiser.zero_grad()
        logits = network(inputs.index_select(0, batch))[0] + prior
        functional.binary_cross_entropy_with_logits(
            logits, targets[batch].float(), factors[batch, None]
        ).backward()
        optimiser.step()
    with torch.no_grad():
        logits = torch.cat([network(block)[0] for block in inputs.split(8192)]) + prior
    return logits.sigmoid_().clamp_(1e-7, 1 - 1e-7).numpy()
