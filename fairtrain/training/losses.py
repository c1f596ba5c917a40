"""The task's loss, for each member of a stack."""

from torch import Tensor
from torch.nn import functional


def compute_task_losses(outputs: Tensor, targets: Tensor, regression: bool) -> Tensor:
    """``[members, n]`` cross-entropies or squared errors, from ``[members, n, outputs]``."""
    if targets.ndim == 1:
        targets = targets.expand(outputs.shape[:2])
    elif targets.ndim == 2 and outputs.shape[-1] > 1:  # a teacher's chance of each class
        targets = targets.expand_as(outputs).mT
    if outputs.shape[-1] > 1:
        return functional.cross_entropy(outputs.mT, targets, reduction="none")
    if regression:
        return (outputs.squeeze(-1) - targets).square()
    return functional.binary_cross_entropy_with_logits(
        outputs.squeeze(-1), targets, reduction="none"
    )


def build_distillation_targets(outputs: Tensor) -> Tensor:
    """The probabilities of a reference's ``outputs``, as :func:`compute_task_losses` takes them."""
    return outputs.sigmoid().squeeze(-1) if outputs.shape[-1] == 1 else outputs.softmax(-1).mT
