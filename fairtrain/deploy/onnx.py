"""A model as an ONNX graph from raw columns to decision, with the same arithmetic."""

from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pandas as pd
from onnx import TensorProto, helper, numpy_helper

from fairtrain import __version__
from fairtrain.data.column import FLOAT32_MAX, PYTHON_BLANKS, Column
from fairtrain.data.dummies import get_dummy_levels
from fairtrain.data.levels import (
    NUMBER,
    Level,
    format_level,
    match,
    normalise_level,
    parse_numeric_codes,
)
from fairtrain.deploy.model import Model
from fairtrain.deploy.reject import compute_group_cuts
from fairtrain.errors import FairtrainError
from fairtrain.files import stage_file
from fairtrain.nn.mlp import StackedMLP

OPSETS = {"": 18, "ai.onnx.ml": 3}
IR_VERSION = 8
DOUBLE = TensorProto.DOUBLE


class _Graph:
    """Calling it adds a node and returns its output's name. Other inputs become constants."""

    def __init__(self, taken: list[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.names = (name for number in count() if (name := f"_{number}") not in taken)

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or next(self.names)
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float64) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, next(self.names)))
        return self.constants[-1].name

    def indicator(self, comparison: str, column: str, values: np.ndarray) -> str:
        return self("Cast", self(comparison, column, values.astype(float)), to=DOUBLE)


def export_onnx(model: Model, path: Path) -> onnx.ModelProto:
    """Each input is one column ``[n]``: text for text categories, doubles for everything else."""
    if not isinstance(model.network, StackedMLP):
        raise FairtrainError("Only fairtrain's own MLP is exported to ONNX, not your own network.")
    encoder = model.encoder
    if rules := [column.name for column in encoder.columns if column.feature.is_rule]:
        raise FairtrainError(f"A model that reads a rule, here {rules[0]}, has no ONNX export.")
    graph = _Graph(encoder.inputs)
    read = {column.name: _read_column(graph, column) for column in encoder.columns}
    encoded = {c.name: _encode_column(graph, c, read[c.name]) for c in encoder.columns}
    flags = [graph("Cast", graph("IsNaN", read[name]), to=DOUBLE) for name in encoder.flags]

    def joined(columns: tuple[Column, ...], *after: str) -> str:
        ordered = sorted(columns, key=lambda column: encoder.slices[column.name].start)
        return graph("Concat", *(encoded[column.name] for column in ordered), *after, axis=1)

    values, first = joined(encoder.features, *flags), model.network.input_layer
    if first.effects is not None:
        values = graph(
            "Sub", values, graph("MatMul", joined(encoder.context), first.effects.numpy())
        )
    features = values
    values = graph("Add", graph("Mul", values, first.scale.numpy()), first.shift.numpy())
    if first.ramps is not None and first.ramp_sources is not None:
        foot, top, mean = first.ramps.double().numpy()
        sources = graph("Gather", features, first.ramp_sources.numpy(), axis=1)
        climbed = graph("Clip", graph("Div", graph("Sub", sources, foot), top - foot), 0.0, 1.0)
        values = graph("Concat", values, graph("Sub", climbed, mean), axis=1)
    for index, (weight, bias) in enumerate(
        zip(model.network.weights, model.network.biases, strict=True)
    ):
        values = graph("Relu", values) if index else values
        values = graph("Add", graph("MatMul", values, weight[0].numpy()), bias[0].numpy())
    results = (
        _add_decision(graph, model, values, encoded)
        if model.labels
        else {"prediction": (values, DOUBLE)}
    )

    inputs = [
        helper.make_tensor_value_info(name, TensorProto.STRING if _is_text(c) else DOUBLE, ["n"])
        for c in encoder.columns
        for name in c.feature.columns
    ]
    outputs = []
    for name, (value, kind) in results.items():
        while name in encoder.inputs:
            name = f"model_{name}"
        outputs.append(
            helper.make_tensor_value_info(graph("Reshape", value, [-1], output=name), kind, ["n"])
        )
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "fairtrain", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="fairtrain",
        producer_version=__version__,
        doc_string=model.legal_notice or "",
    )
    onnx.checker.check_model(exported, full_check=True)
    with stage_file(path) as scratch:
        scratch.write_bytes(exported.SerializeToString())
    return exported


def _is_text(column: Column) -> bool:
    return any(isinstance(x, str | bool) for x in column.levels) and not column.feature.dummies


def _list_spellings(level: Level) -> set[str]:
    """ONNX cannot fold case or parse numbers portably, so the usual spellings are listed."""
    texts = {format_level(level), str(level), normalise_level(level)}
    if NUMBER.fullmatch(
        normalise_level(level)
    ):  # pandas reads 10 as 10.0 beside a blank, and 01 as 1
        texts |= {str(number := float(normalise_level(level))), normalise_level(number)}
    cases = (str.lower, str.upper, str.title, str.capitalize)
    return ({case(text) for text in texts for case in cases} - PYTHON_BLANKS) | texts


def _read_dummies(graph: _Graph, column: Column) -> str:
    """The level's position, plus 1; 0 for one that the model does not know."""
    members = column.feature.dummies
    *indices, none = (match(pd.Series(get_dummy_levels(members)), column.levels) + 1).clip(0) * 1.0
    cells = graph("Concat", *(graph("Unsqueeze", name, [1]) for name in members), axis=1)
    return graph("Add", graph("MatMul", cells, np.array(indices)[:, None] - none), none)


def _read_column(graph: _Graph, column: Column) -> str:
    """``[n, 1]``: as :meth:`Column.read`, with NaN for a blank or an unseen level."""
    missing = set(map(normalise_level, column.feature.missing))
    levels = {
        i: level
        for i, level in enumerate(column.levels, 1)
        if normalise_level(level) not in missing
    }
    values = "" if column.feature.dummies else graph("Unsqueeze", column.name, [1])
    if column.feature.dummies:
        values = _read_dummies(graph, column)
    elif _is_text(column):
        indices = {
            text: index
            for index, level in levels.items()
            for text in sorted(_list_spellings(level))
        }
        indices |= {format_level(level): index for index, level in levels.items()}
        codes = graph(
            "LabelEncoder", values, domain="ai.onnx.ml", default_int64=0,
            keys_strings=list(indices), values_int64s=list(indices.values()),
        )  # fmt: skip
        values = graph("Cast", codes, to=DOUBLE)
    elif column.levels:
        matches = graph.indicator("Equal", values, np.array(list(levels.values())))
        values = graph("MatMul", matches, np.array(list(levels), float)[:, None])
    else:
        for code in parse_numeric_codes(column.feature.missing):
            values = graph("Where", graph("Equal", values, code), np.nan, values)
        return values
    return graph("Where", graph("Equal", values, 0.0), np.nan, graph("Sub", values, 1.0))


def _encode_column(graph: _Graph, column: Column, values: str) -> str:
    """``[n, width]``, as :meth:`Column.scale` and the encoder have it."""
    values = graph("Where", graph("IsNaN", values), float(column.fill), values)
    if column.is_one_hot:
        return graph.indicator("Equal", values, np.arange(column.width))
    scaled = graph("Div", graph("Sub", values, float(column.minimum)), float(column.span))
    if column.is_squeezed:
        inside = graph("Clip", scaled, *column.knees)
        slope = graph("Where", graph("Less", scaled, inside), *column.slopes)
        scaled = graph("Add", inside, graph("Mul", graph("Sub", scaled, inside), slope))
    rounded = graph("Cast", graph("Clip", scaled, -FLOAT32_MAX, FLOAT32_MAX), to=TensorProto.FLOAT)
    return graph("Cast", rounded, to=DOUBLE)


def _add_decision(
    graph: _Graph, model: Model, outputs: str, encoded: dict[str, str]
) -> dict[str, tuple[str, int]]:
    assert model.labels is not None
    is_desired = np.array(model.labels.is_desired)
    logits = graph("Mul", outputs, is_desired * 1.0) if len(is_desired) == 2 else outputs
    sides = [
        graph("Gather", logits, np.flatnonzero(is_desired == side), axis=1)
        for side in (True, False)
    ]
    log_odds = decisive = graph("Sub", *(graph("ReduceLogSumExp", side, [1]) for side in sides))
    if model.reject:
        decisive = graph("Add", log_odds, _add_reject_offset(graph, model, encoded))
    accepted = graph("Greater", decisive, model.cut)
    on_own_side = graph("Where", graph("Equal", accepted, is_desired), logits, -np.inf)
    names = np.array([format_level(level) for level in model.labels.classes], object)
    return {
        "score": (graph("Sigmoid", log_odds), DOUBLE),
        "decision": (graph("Cast", accepted, to=TensorProto.INT64), TensorProto.INT64),
        "prediction": (
            graph("Gather", names, graph("ArgMax", on_own_side, axis=1)),
            TensorProto.STRING,
        ),
    }


def _add_reject_offset(graph: _Graph, model: Model, encoded: dict[str, str]) -> str:
    assert model.reject is not None
    code: str | float = 0.0
    for column in model.reject.columns(model.encoder):
        if column.is_one_hot:
            size = column.width
            own = graph("MatMul", encoded[column.name], np.arange(size, dtype=float)[:, None])
        else:
            cuts = compute_group_cuts(column)
            size = len(cuts) + 1
            own = graph(
                "ReduceSum", graph.indicator("GreaterOrEqual", encoded[column.name], cuts), [1]
            )
        code = graph("Add", graph("Mul", code, float(size)), own)
    assert isinstance(code, str)
    offsets = np.float32(model.reject.band) * np.array(model.reject.sides, np.float32)[:, None]
    return graph("MatMul", graph.indicator("Equal", code, np.array(model.reject.groups)), offsets)
