"""Any ``nn.Module`` as a stack. Its members run one at a time, so dropout and batch norm work."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import torch
from torch import Tensor, nn

from fairtrain.errors import FairtrainError
from fairtrain.nn.external import use_eval_mode
from fairtrain.nn.stack import InputLayer, Stack, count_outputs

# From the numbers of inputs and of outputs to a new network that returns logits.
NetworkFactory = Callable[[int, int], nn.Module]
TRIAL_ROWS = 3


class ModuleStack(Stack):
    """A member's random draws depend on its seed and on ``step`` alone.

    So it does not matter which others it trains beside, and a resumed run repeats itself.
    """

    output_scale: Tensor
    output_shift: Tensor
    order: Tensor | None

    def __init__(
        self,
        input_layer: InputLayer,
        factory: NetworkFactory,
        is_desired: Sequence[bool],
        seeds: Sequence[int],
    ) -> None:
        super().__init__(input_layer, is_desired)
        sizes = len(input_layer.scale), count_outputs(is_desired)
        self.members = nn.ModuleList(_build_member(factory, *sizes, seed) for seed in seeds)
        self.seeds, self.step = list(seeds), 0
        self.register_buffer("output_scale", torch.ones(()))
        self.register_buffer("output_shift", torch.zeros(len(seeds), 1, sizes[1]))
        self.register_buffer("order", None, persistent=False)  # of the columns that it reads

    @property
    def output_biases(self) -> Tensor:
        return self.output_shift

    def forward(self, rows: Tensor) -> Tensor:
        ordered = rows if self.order is None else rows[..., self.order]
        values = self.input_layer(ordered.to(self.output_shift.dtype))
        outputs = []
        for index, (member, seed) in enumerate(zip(self.members, self.seeds, strict=True)):
            inputs = values.expand(len(self), -1, -1)[index]
            if self.training:
                with _seed_global_generator(hash((seed, self.step)), rows.device):
                    outputs.append(member(inputs.clone()))  # it may work in place
            else:
                outputs.append(member(inputs.clone()))
        shape = (len(outputs), rows.shape[-2], self.output_shift.shape[-1])
        stacked = torch.stack(outputs).reshape(shape).to(rows.dtype)
        return stacked * self.output_scale + self.output_shift

    def member(self, index: int) -> Self:
        others = {id(self.members): nn.ModuleList([copy.deepcopy(self.members[index])])}
        alone = copy.deepcopy(self, others | {id(self.input_layer): self.input_layer})
        alone.seeds, alone.output_shift = [self.seeds[index]], alone.output_shift[index, None]
        return alone.eval().requires_grad_(False)

    def with_inputs(self, places: Tensor, width: int) -> Self:
        effects, moved = self.input_layer.effects, copy.deepcopy(self)
        own = places if self.order is None else places[self.order[: len(self.input_layer.scale)]]
        context = width + torch.arange(0 if effects is None else len(effects))
        moved.order = torch.cat([own, context])
        return moved

    def most_precise(self) -> Self:
        return self  # a user's layers may work in float32 alone

    @torch.no_grad()
    def rescale_outputs(self, scale: float, shift: float) -> None:
        self.output_scale.mul_(scale)
        self.output_shift.mul_(scale).add_(shift)

    @torch.no_grad()
    def load_member(self, index: int, source: Self) -> None:
        self.members[index].load_state_dict(source.members[0].state_dict())
        self.output_shift[index] = source.output_shift[0]


@contextmanager
def _seed_global_generator(seed: int, device: torch.device) -> Iterator[None]:
    """Layers draw from torch's global generator, which is put back as it was."""
    random = torch.default_generator
    if device.type == "cuda":
        random = torch.cuda.default_generators[device.index]
    state = random.get_state()
    random.manual_seed(seed % 2**63)
    try:
        yield
    finally:
        random.set_state(state)


@torch.inference_mode(False)
@torch.enable_grad()
def _build_member(factory: NetworkFactory, n_inputs: int, outputs: int, seed: int) -> nn.Module:
    """A new member, once it has answered for a few rows as it should."""
    call = f"network({n_inputs}, {outputs})"
    if isinstance(factory, nn.Module):
        raise FairtrainError(
            "network must make a module, since each model needs its own. "
            "Write network=lambda n_inputs, n_outputs: MyNetwork(n_inputs, n_outputs)."
        )
    with _seed_global_generator(seed, torch.device("cpu")):
        try:
            network = copy.deepcopy(factory(n_inputs, outputs))  # members must share no weights
            if not isinstance(network, nn.Module):
                raise TypeError(f"it returned a {type(network).__name__}, not an nn.Module")
            with use_eval_mode(network.float().cpu()):
                answer = network(torch.randn(TRIAL_ROWS, n_inputs))
        except (TypeError, RuntimeError) as error:
            raise FairtrainError(f"{call} fails on [n, {n_inputs}] rows: {error}") from error
    shape = list(answer.shape) if isinstance(answer, Tensor) else type(answer).__name__
    if shape != [TRIAL_ROWS, outputs] and (outputs, shape) != (1, [TRIAL_ROWS]):
        raise FairtrainError(
            f"{call} gave {shape} for {TRIAL_ROWS} rows, not a tensor [{TRIAL_ROWS}, {outputs}]."
        )
    if answer.grad_fn is None:
        raise FairtrainError(f"{call} has nothing to train: its output carries no gradient.")
    last = answer.grad_fn
    while last.name().startswith(("Squeeze", "View", "Select")):
        last = last.next_functions[0][0]
    if last.name().startswith(("Sigmoid", "Softmax")):
        raise FairtrainError(f"{call} must return logits. Remove its final sigmoid or softmax.")
    return network
