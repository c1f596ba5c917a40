"""Each library's fitted trees, in one form. Any constant or factor in their sum is left out."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np


@dataclass(frozen=True)
class SplitTest:
    """A row goes right if its value in ``column`` is over ``threshold``, or among ``levels``."""

    column: int
    threshold: float = np.nan
    levels: frozenset[int] | None = None
    is_blank_right: bool = False
    is_inverted: bool = False  # ``levels`` go left

    def answers(self, inputs: np.ndarray) -> np.ndarray:
        values = inputs[..., self.column]
        if self.levels is None:
            right = values > self.threshold
        else:
            right = np.isin(values, list(self.levels)) != self.is_inverted
        return np.where(np.isnan(values), self.is_blank_right, right)


# For each node of one tree: its left and right child, or -1; and its test, or a leaf's value.
Tree = list[tuple[int, int, SplitTest | float]]


def read_scikit_learn_trees(model: Any) -> Iterator[Tree]:
    if hasattr(model, "_predictors"):
        yield from (_read_histogram_tree(predictor) for (predictor,) in model._predictors)
        return
    for member in np.ravel(np.array(getattr(model, "estimators_", [model]), object)):
        tree, values = member.tree_, member.tree_.value[:, 0]
        leaves = values[:, -1] / (values.sum(1) if values.shape[1] > 1 else 1)
        nodes = zip(
            tree.children_left, tree.children_right, tree.feature, tree.threshold,
            tree.missing_go_to_left, leaves, strict=True,
        )  # fmt: skip
        yield [
            (left, right, leaf if left < 0 else SplitTest(column, threshold, None, not blank_left))
            for left, right, column, threshold, blank_left, leaf in nodes
        ]


def _read_histogram_tree(predictor: Any) -> Tree:
    def test(node: np.void) -> SplitTest:
        column, blank_right = int(node["feature_idx"]), not node["missing_go_to_left"]
        if not node["is_categorical"]:
            return SplitTest(column, float(node["num_threshold"]), None, blank_right)
        bits = predictor.raw_left_cat_bitsets[node["bitset_idx"]].view(np.uint8)
        levels = np.flatnonzero(np.unpackbits(bits, bitorder="little")).tolist()
        return SplitTest(column, np.nan, frozenset(levels), blank_right, is_inverted=True)

    return [
        (-1, -1, float(node["value"]))
        if node["is_leaf"]
        else (int(node["left"]), int(node["right"]), test(node))
        for node in predictor.nodes
    ]


def read_xgboost_trees(booster: Any) -> Iterator[Tree]:
    stored = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    # Dropout, as in DART, gives each tree a weight.
    for tree, weight in zip(stored["trees"], stored.get("weight_drop") or repeat(1), strict=False):
        sets = zip(
            *(tree[f"categories_{part}"] for part in ("nodes", "segments", "sizes")), strict=True
        )
        levels = {node: frozenset(tree["categories"][at : at + size]) for node, at, size in sets}
        values = np.array(tree["split_conditions"], np.float32)
        leaves = (weight * values.astype(float)).tolist()
        below = np.nextafter(values, -np.inf).tolist()  # it goes right at the threshold too
        nodes = zip(
            tree["left_children"], tree["right_children"], tree["split_indices"], below,
            map(levels.get, range(len(below))), tree["default_left"], leaves, strict=True,
        )  # fmt: skip
        yield [
            (left, right, leaf if left < 0 else SplitTest(column, threshold, own, not blank_left))
            for left, right, column, threshold, own, blank_left, leaf in nodes
        ]


def read_lightgbm_trees(booster: Any) -> Iterator[Tree]:
    for info in booster.dump_model()["tree_info"]:
        nodes, tree = [info["tree_structure"]], Tree()
        for node in nodes:  # which grows as it goes
            if "leaf_value" in node:
                tree.append((-1, -1, node["leaf_value"]))
                continue
            column, threshold = node["split_feature"], node["threshold"]
            if node["decision_type"] == "==":
                levels = frozenset(map(int, str(threshold).split("||")))
                test = SplitTest(column, np.nan, levels, True, is_inverted=True)
            else:
                is_zero = node["missing_type"] == "None"  # it then reads a blank as 0
                test = SplitTest(
                    column, threshold, None, threshold < 0 if is_zero else not node["default_left"]
                )
            tree.append((len(nodes), len(nodes) + 1, test))
            nodes += [node["left_child"], node["right_child"]]
        yield tree
