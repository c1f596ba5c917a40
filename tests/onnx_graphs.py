"""ONNX graphs of fitted scikit-learn models, with the operators and outputs that skl2onnx uses."""

import numpy as np
from onnx import TensorProto, helper

ML = "ai.onnx.ml"
ELEMENT_TYPES = {"f": TensorProto.FLOAT, "i": TensorProto.INT64, "O": TensorProto.STRING}


def convert_linear_model(model):
    """A binary ``LogisticRegression`` with one matrix as its input."""
    matrix = helper.make_tensor_value_info("X", TensorProto.FLOAT, [None, model.n_features_in_])
    return build_classifier(model, [matrix], [])


def convert_one_hot_pipeline(pipeline, table):
    """A one-hot encoder, passthrough columns and a ``LogisticRegression``; an input a column."""
    transformer, nodes = pipeline[0], []
    encoder = transformer.named_transformers_["onehotencoder"]
    for name, levels in zip(encoder.feature_names_in_, encoder.categories_, strict=True):
        key = "cats_int64s" if levels.dtype.kind == "i" else "cats_strings"
        attributes = {key: levels.tolist(), "domain": ML}
        nodes.append(helper.make_node("OneHotEncoder", [name], [f"{name}_3d"], **attributes))
        nodes.append(helper.make_node("Flatten", [f"{name}_3d"], [f"{name}_one_hot"]))
    encoded = [f"{name}_one_hot" for name in encoder.feature_names_in_]
    passthrough = table.columns.drop(encoder.feature_names_in_)
    nodes.append(helper.make_node("Concat", [*encoded, *passthrough], ["X"], axis=1))
    inputs = [
        helper.make_tensor_value_info(name, ELEMENT_TYPES[cells.to_numpy().dtype.kind], [None, 1])
        for name, cells in table.items()
    ]
    return build_classifier(pipeline[-1], inputs, nodes)


def build_classifier(model, inputs, preprocessing_nodes):
    classes = model.classes_.tolist()
    classifier = helper.make_node(
        "LinearClassifier", ["X"], ["output_label", "probabilities"], domain=ML,
        classlabels_ints=classes, post_transform="LOGISTIC",
        coefficients=np.r_[-model.coef_[0], model.coef_[0]].astype(float).tolist(),
        intercepts=np.r_[-model.intercept_, model.intercept_].astype(float).tolist(),
    )  # fmt: skip
    zip_map = helper.make_node(
        "ZipMap", ["probabilities"], ["output_probability"], domain=ML, classlabels_int64s=classes
    )
    probability = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    maps = helper.make_sequence_type_proto(
        helper.make_map_type_proto(TensorProto.INT64, probability)
    )
    outputs = [
        helper.make_tensor_value_info("output_label", TensorProto.INT64, [None]),
        helper.make_value_info("output_probability", maps),
    ]
    graph = helper.make_graph([*preprocessing_nodes, classifier, zip_map], "model", inputs, outputs)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(ML, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)
