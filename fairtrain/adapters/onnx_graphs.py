"""ONNX models, with one input for each column or one matrix for all."""

from typing import Any

import numpy as np
import pandas as pd

from fairtrain.adapters.base import Adapter, Categories
from fairtrain.data.levels import format_level
from fairtrain.errors import FairtrainError

DTYPES = {"float": "float32", "double": "float64", "string": "object"}  # the rest are named alike


class OnnxGraph(Adapter):
    """``model`` is an ``onnxruntime.InferenceSession``."""

    scored_class, takes_any_frame = "unknown", False

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.slots, outputs = model.get_inputs(), model.get_outputs()
        shape = self.slots[0].shape
        if len(self.slots) == 1 and len(shape) == 2:
            self.width = shape[1] if isinstance(shape[1], int) else None
        else:
            self.learn_names([slot.name for slot in self.slots])
            self.may_be_unnamed = False
        self.batch = shape[0] if shape and isinstance(shape[0], int) and shape[0] > 0 else None
        numbers = [out.name for out in outputs if "float" in out.type or "double" in out.type]
        labels = [out.name for out in outputs if out.name not in numbers]
        if model.get_modelmeta().producer_name == "fairtrain":
            labels, self.scored_class = labels[1:], "desired"  # its decision comes before its class
        self.decides, self.output = bool(labels), [*labels, *numbers][0]
        if labels and numbers:
            self.scores = lambda table: self._run(numbers[0], table)

    @property
    def is_positional(self) -> bool:
        return self.names is None

    def categories(self, table: pd.DataFrame) -> Categories:
        """The columns of whole numbers whose values are those of one of the graph's encoders."""
        import onnx

        path, stored = (getattr(self.model, name, None) for name in ("_model_path", "_model_bytes"))
        graph = (
            onnx.load(path, load_external_data=False)
            if path
            else onnx.load_from_string(stored or b"")
        ).graph
        attributes = (attribute for node in graph.node for attribute in node.attribute)
        known = [set(a.ints) for a in attributes if a.name in ("cats_int64s", "keys_int64s")]
        seen = {
            str(n): set(cells.dropna().unique())
            for n, cells in table.select_dtypes("number").items()
        }
        return {
            name: None
            for name, values in seen.items()
            if any(len(values & levels) > 0.7 * len(values | levels) for levels in known)
        }

    def inputs(self, table: pd.DataFrame, categories: Categories) -> Any:
        return table

    def predict(self, inputs: Any) -> Any:
        return self._run(self.output, inputs)

    def typed(self, table: pd.DataFrame, written: pd.DataFrame) -> pd.DataFrame:
        slots = dict(zip(table, self.slots, strict=False)) if self.names else {}
        texts = [name for name, slot in slots.items() if "string" in slot.type]
        return super().typed(table, written).assign(**written[texts])

    def _run(self, output: str, table: pd.DataFrame) -> Any:
        parts = [table] if self.is_positional else [table[[name]] for name in table]
        feed = {
            slot.name: _build_input_array(slot, part)
            for slot, part in zip(self.slots, parts, strict=True)
        }
        if self.batch is None:
            answer = self.model.run([output], feed)[0]
        else:  # it was exported for one size of batch, so the last is filled up
            indices = np.arange(-(-len(table) // self.batch) * self.batch) % len(table)
            batches = (
                {k: v[rows] for k, v in feed.items()} for rows in indices.reshape(-1, self.batch)
            )
            answer = [row for batch in batches for row in self.model.run([output], batch)[0]]
        answer = answer[: len(table)]
        return pd.DataFrame(answer) if isinstance(answer[0], dict) else answer


def _build_input_array(slot: Any, table: pd.DataFrame) -> np.ndarray:
    kind = slot.type.removeprefix("tensor(").removesuffix(")")
    if kind == "string":
        columns = (pd.factorize(cells) for _, cells in table.items())
        values = np.stack(
            [np.array([*map(_to_text, own), ""], object)[at] for at, own in columns], 1
        )
    elif table.dtypes.map(lambda dtype: dtype.kind in "iu").all() and not table.isna().any(
        axis=None
    ):
        values = table.to_numpy(np.int64)
    else:
        values = table.to_numpy(np.float64, na_value=np.nan)
        if kind not in DTYPES and "float" not in kind and not (values % 1 == 0).all():
            raise FairtrainError(f"The input {slot.name!r} takes whole numbers, with no blank.")
    values = values.astype(DTYPES.get(kind, kind))
    return values[:, 0] if len(slot.shape) < 2 else values


def _to_text(value: Any) -> str:
    return value if isinstance(value, str) else format_level(value)
