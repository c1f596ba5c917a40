"""Torch modules, which read a table's numbers as one tensor, or else an encoder's vectors."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from fairtrain.adapters.base import Adapter, Categories
from fairtrain.data.column import Column, ImputationLog
from fairtrain.data.declaration import Declaration
from fairtrain.data.dummies import get_dummy_levels
from fairtrain.data.encoding import Encoder
from fairtrain.data.levels import match, parse_numeric_codes
from fairtrain.errors import FairtrainError, format_values
from fairtrain.nn.external import use_eval_mode
from fairtrain.recourse.decision import CLEARANCE

BLOCK_ROWS, TRIAL_ROWS = 8192, 16
NEARLY_WHOLE = 1e-3
ToInputs = Callable[[Tensor], Tensor]


class Module(Adapter):
    gives_logits, takes_any_frame, clearance = True, False, CLEARANCE

    def __init__(self, model: nn.Module) -> None:
        super().__init__(model)
        floats = (t for t in (*model.parameters(), *model.buffers()) if t.is_floating_point())
        example = next(floats, torch.zeros(()))
        self.dtype, self.device, self.batch = (
            example.dtype,
            example.device,
            _get_fixed_batch_size(model),
        )

    @property
    def is_positional(self) -> bool:
        return True

    def columns(self, table: pd.DataFrame, declared: Declaration) -> list[str]:
        """A module does not say how many columns it takes, so each choice of them is tried."""
        every = [name for name in table if name != declared.weight]
        kept = [name for name in every if name not in declared.drop]
        fewest, undropped = (
            [n for n in own if n not in declared.sensitive] for own in (kept, every)
        )
        answers, failure = {}, None
        for names in dict.fromkeys(map(tuple, (kept, fewest, undropped))):
            try:
                answers[names] = self.predict(self.inputs(table[list(names)][:TRIAL_ROWS], {}))
            except Exception as error:  # whatever the user's code raises
                failure = error if names == tuple(fewest) else failure
        if not answers.keys() & {tuple(kept), tuple(fewest)}:
            raise FairtrainError(
                f"The module fails on {format_values(fewest)}, with the sensitive columns or "
                f"without: {failure} List the columns that it reads, in order, under inputs; or "
                "audit a function that prepares a table and calls it."
            ) from failure
        first, *others = answers.values()
        if any(not np.array_equal(first, other, equal_nan=True) for other in others):
            options = " or ".join(map(format_values, answers))
            raise FairtrainError(
                f"The module may read {options}. List them, in order, under inputs."
            )
        return fewest if tuple(fewest) in answers else kept

    def inputs(self, table: pd.DataFrame, categories: Categories) -> Any:
        try:
            return torch.tensor(table.to_numpy(np.float64, na_value=np.nan))
        except ValueError:
            texts = table.select_dtypes(exclude=["number", "bool"])
            raise FairtrainError(
                f"A module cannot read the text in {format_values(texts)}. For a network of "
                "NAWBLoss's inputs, pass its encoder."
            ) from None

    @torch.no_grad()
    def predict(self, inputs: Tensor) -> np.ndarray:
        try:
            return torch.cat([self.forward(b) for b in inputs.split(BLOCK_ROWS)]).cpu().numpy()
        except RuntimeError as error:
            if (
                not (self.dtype.is_floating_point and "indices" in str(error))
                or inputs.frac().any()
            ):
                raise
        self.dtype = torch.long  # it gives the whole tensor to an embedding
        return self.predict(inputs)

    def forward(self, inputs: Tensor) -> Tensor:
        """``[n, outputs]`` in float64, with any gradient."""
        given, n = inputs.to(self.device, self.dtype), len(inputs)
        with use_eval_mode(self.model):
            if self.batch is None:
                outputs = self._call(given)
            else:  # it was exported for one size of batch, so the last is filled up
                indices = torch.arange(-(-n // self.batch) * self.batch).view(-1, self.batch) % n
                outputs = self._call_each(given[indices]).flatten(0, 1)
        return outputs[:n].to(inputs.device, torch.float64)

    def _call_each(self, batches: Tensor) -> Tensor:
        try:
            return torch.vmap(self._call, randomness="different")(batches)
        except RuntimeError:  # not every operator can be mapped
            return torch.stack([self._call(batch) for batch in batches])

    def _call(self, inputs: Tensor) -> Tensor:
        """Of several outputs, the one called ``logits``, or else the first that is not too wide."""
        outputs = self.model(inputs)
        if isinstance(outputs, Mapping):
            outputs = outputs.get("logits", list(outputs.values()))
        outputs = getattr(outputs, "logits", outputs)
        if isinstance(outputs, tuple | list):
            by_row = [
                t for t in outputs if isinstance(t, Tensor) and t.shape[:1] == inputs.shape[:1]
            ]
            fitting = [t for t in by_row if t[0].numel() <= len(self.classes or "01")]
            outputs = [*fitting, *by_row, *outputs][0]
        return outputs.reshape(len(inputs), -1)

    def to_inputs(self, encoder: Encoder, columns: list[str]) -> ToInputs:
        """A differentiable map from encoded rows back to the numbers in those ``columns``."""
        matrix, offset = np.zeros((encoder.width, len(columns))), np.zeros(len(columns))
        is_whole, blanks = np.zeros(len(columns), bool), np.zeros_like(matrix)
        knees, stretches = np.zeros((2, 2, encoder.width))
        for column in encoder.features:
            where, indices = (
                encoder.slices[column.name],
                [*map(columns.index, column.feature.columns)],
            )
            matrix[where, indices], offset[indices] = _build_affine_map(column)
            is_whole[indices] = column.feature.kind != "real"
            knees[:, where.start], stretches[:, where.start] = (
                column.knees,
                1 / np.array(column.slopes) - 1,
            )
            if column.has_blanks:
                blanks[encoder.flags.get(column.name, where.stop - 1), indices] = 1
        codes = {c.name: parse_numeric_codes(c.feature.missing) for c in encoder.features}
        blank_values = [[*codes.get(name, ()), np.nan][0] for name in columns]
        tensors = [torch.tensor(a) for a in (matrix, offset, knees, stretches, blanks, is_whole)]

        def to_numbers(points: Tensor) -> Tensor:
            weights, shift, (first, second), (down, up), flags, whole = (
                tensor.to(points.device) for tensor in tensors
            )
            points = points.double()
            if stretches.any():
                points = points - (first - points).relu() * down + (points - second).relu() * up
            values = torch.addmm(shift, points, weights)
            error = (values.round() - values).detach()  # an embedding would take 2.9999 for 2
            values = values + error * (whole & (error.abs() < NEARLY_WHOLE))
            if not blanks.any():
                return values
            return values.where(points @ flags < 0.5, values.new_tensor(blank_values))

        return to_numbers


class EncodedModule(Module):
    """A network of ``encoder``'s vectors, as those trained with ``NAWBLoss`` are."""

    def __init__(self, model: nn.Module, encoder: Encoder) -> None:
        super().__init__(model)
        self.encoder, self.names = encoder, encoder.inputs

    @property
    def is_positional(self) -> bool:
        return False

    def columns(self, table: pd.DataFrame, declared: Declaration) -> list[str]:
        return Adapter.columns(self, table, declared)

    def inputs(self, table: pd.DataFrame, categories: Categories) -> Any:
        return torch.from_numpy(self.encoder.encode(table, ImputationLog()))

    def to_inputs(self, encoder: Encoder, columns: list[str]) -> ToInputs:
        order = encoder.places_of(self.encoder)
        return lambda points: points[:, order]


def _build_affine_map(column: Column) -> tuple[np.ndarray, np.ndarray | float]:
    """``[width, columns]`` and an offset, which take its part of a vector to its numbers."""
    if not column.levels:
        return np.array([[column.span]]), column.minimum
    if members := column.feature.dummies:
        levels = match(pd.Series(column.levels), get_dummy_levels(members))
        values = np.eye(len(members) + 1, len(members))[levels]
    else:
        values = pd.to_numeric(pd.Series(column.levels), errors="coerce").to_numpy(float)[:, None]
    if column.is_one_hot:
        return np.pad(values, ((0, column.has_blanks), (0, 0))), 0.0
    return values[-1:] - values[:1], values[0]


def _get_fixed_batch_size(module: nn.Module) -> int | None:
    """The one number of rows that an exported program takes, if it is not free."""
    nodes = module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ()
    example = next((node.meta.get("val") for node in nodes if node.op == "placeholder"), None)
    return example.shape[0] if example is not None and isinstance(example.shape[0], int) else None
