"""Someone else's model, bound to a table: which columns it reads, and how it is asked."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from fairtrain.adapters.base import Adapter
from fairtrain.data.declaration import Declaration
from fairtrain.data.frames import as_table, build_frame_converter, has_names, select_native_columns
from fairtrain.data.inference import require_columns
from fairtrain.data.levels import list_levels
from fairtrain.errors import FairtrainError, format_values
from fairtrain.precision import use_default_dtype


class ExternalModel:
    """``X`` is as its owner has it. ``inputs`` are the columns that it reads, if it cannot say."""

    are_classes_known = True  # false if neither it nor any outcome names the other class

    def __init__(
        self, adapter: Adapter, X: Any, declared: Declaration, inputs: Sequence[str] | None = None
    ) -> None:
        self.adapter, self._X, self._as_given, table = (
            adapter,
            X,
            build_frame_converter(X),
            as_table(X),
        )
        self._dtype = torch.get_default_dtype()
        if not has_names(X):
            adapter.names = None
        self.columns = resolve_input_columns(adapter, table, declared, inputs)
        self.categories = adapter.categories(table[self.columns])
        adapter.refuse_ambiguous(table[self.columns], self.categories, declared)
        for name, levels in self.categories.items():
            cells = table[name].dropna()
            if levels and len(cells) and not cells.isin(levels).any():
                raise FairtrainError(
                    f"The model knows {format_values(levels, 5)} in {name!r}, but X holds "
                    f"{format_values(list_levels(cells), 5)}. Give X as the model was fitted on it."
                )

    def inputs(self, table: pd.DataFrame) -> Any:
        own = (
            table.copy(deep=False)
            if table.columns.tolist() == self.columns
            else table[self.columns]
        )
        inputs = self.adapter.inputs(own, self.categories)
        return self._as_given(inputs) if self._passes_on(inputs) else inputs

    def own_inputs(self, table: pd.DataFrame) -> Any:
        """As :meth:`inputs` for all of ``X``, but straight from ``X`` if that is not pandas'."""
        inputs = self.adapter.inputs(table[self.columns], self.categories)
        if (
            self._passes_on(inputs)
            and (frame := select_native_columns(self._X, self.columns)) is not None
        ):
            return frame
        return self.inputs(table)

    def _passes_on(self, inputs: Any) -> bool:
        return self.adapter.takes_any_frame and isinstance(inputs, pd.DataFrame)

    def ask(self, method: Callable[[Any], Any], inputs: Any) -> pd.DataFrame:
        """The answer as ``[n, k]``, under the model's own headings if it gives any."""
        n = len(inputs)
        try:
            with use_default_dtype(self._dtype):
                answer = method(inputs)
        except FairtrainError:
            raise
        except Exception as error:  # whatever the user's code raises
            cause = " ".join(str(error).split())[:500]
            raise FairtrainError(f"The model raised {type(error).__name__}: {cause}") from error
        if isinstance(answer, torch.Tensor):
            answer = answer.detach().cpu()
        values = np.asarray(answer)
        if values.shape[:1] != (n,) and not (n == 1 and values.ndim < 2):
            raise FairtrainError(f"The model gave shape {values.shape} for {n:,} rows.")
        headings = as_table(answer).columns if has_names(answer) else None
        frame = pd.DataFrame(values.reshape(n, -1), columns=headings).infer_objects()
        if frame.isna().any(axis=None):
            raise FairtrainError(
                f"The model gave NaN for {frame.isna().any(axis=1).sum():,} of {n:,} rows. If it "
                "cannot read empty cells, fill them as you do when you use it."
            )
        return frame

    def with_categories(self, declared: Declaration, table: pd.DataFrame) -> Declaration:
        """Numbers that the model takes for codes must move among those codes alone."""
        settled = (*declared.real, *declared.count, *declared.ordinal, *declared.bounds)
        ordered = (*declared.increase_only, *declared.decrease_only)
        ordered += (*declared.higher_is_better, *declared.lower_is_better)
        codes = [
            name
            for name in self.categories
            if table[name].dtype.kind in "iuf" and name not in (*settled, *declared.edges)
            if table[name].nunique() > 2
        ]
        codes += [
            n
            for n in self.categories
            if table[n].dtype.kind in "mMO" and n not in (*settled, *ordered)
        ]
        return replace(
            declared,
            categorical=(*declared.categorical, *(name for name in codes if name not in ordered)),
            ordinal={n: list_levels(table[n]) for n in codes if n in ordered}
            | dict(declared.ordinal),
        )


def resolve_input_columns(
    adapter: Adapter, table: pd.DataFrame, declared: Declaration, inputs: Sequence[str] | None
) -> list[str]:
    if not inputs:
        return adapter.columns(table, declared)
    require_columns(table, names := [str(name) for name in inputs])
    if adapter.may_be_unnamed and list(adapter.names or ()) != names:
        adapter.names = None
    if adapter.names is not None and (own := adapter.columns(table, declared)) != names:
        raise FairtrainError(
            f"The model names its own inputs, {format_values(own)}. Leave inputs out."
        )
    return names
