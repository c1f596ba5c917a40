"""What is inside a foreign model, if it is linear or a sum of trees."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from fairtrain.adapters import tree_dumps
from fairtrain.adapters.base import Adapter
from fairtrain.adapters.boosters import LightGBM, XGBoost, as_categories, build_booster_adapter
from fairtrain.adapters.modules import Module
from fairtrain.errors import FairtrainError

# Steps that treat each column on its own. They keep the order of its numbers, but for the special
# values that they store, which the prober tests.
AFFINE = (
    "StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "SimpleImputer",
    "OneHotEncoder", "OrdinalEncoder", "TargetEncoder",
)  # fmt: skip
MONOTONE = (*AFFINE, "QuantileTransformer", "PowerTransformer")
AVERAGED = ("DecisionTree", "ExtraTree", "RandomForest")
BOOSTED = ("GradientBoosting", "HistGradientBoosting")


@dataclass(frozen=True)
class Internals:
    """``matrix`` takes the model's inputs to the numbers that its trees or its weights read.

    The sum is linear in the model's merit, or if ``is_probability``, in its chance.
    ``special_values`` maps each number that a step treats as a code to that step's name.
    """

    matrix: Callable[[Any], np.ndarray]
    trees: list[tree_dumps.Tree] | None = None
    weights: np.ndarray | None = None
    is_probability: bool = False
    special_values: dict[float, str] = field(default_factory=dict)
    blank_codes: tuple[float, ...] = ()  # in the matrix, what the last step may read as a blank
    blank_rule: str = ""  # the setting under which it does


class NotProvableError(FairtrainError):
    """The model's structure cannot be read."""


def build_not_provable_error(why: str) -> NotProvableError:
    return NotProvableError(
        f"Method 'exact' cannot prove anything of this model: {why}. It takes fairtrain's MLPs, "
        "linear models, and the trees of scikit-learn, XGBoost and LightGBM, with two classes."
    )


def read_internals(adapter: Adapter) -> Internals:
    model, steps = getattr(adapter.model, "best_estimator_", adapter.model), None
    if len(adapter.classes or ()) > 2:
        raise build_not_provable_error("it has more classes")
    if isinstance(adapter, Module):
        layers: list[Any] = list(model) if isinstance(model, torch.nn.Sequential) else [model]
        if [type(layer) for layer in layers] in (
            [torch.nn.Linear],
            [torch.nn.Linear, torch.nn.Sigmoid],
        ):
            weights = layers[0].weight.detach().double().cpu().numpy()
            return Internals(_to_matrix, weights=weights[-1] - weights[0] * (len(weights) > 1))
    if isinstance(model, Pipeline):
        model, steps = model[-1], model[:-1] if len(model) > 1 else None
    found = _read_estimator(model)
    allowed = AFFINE if found.trees is None else MONOTONE
    if steps is None:
        return found
    special_values: dict[float, str] = {}
    for step in _iterate_steps(steps):
        name = type(step).__name__ + " that clips" * bool(getattr(step, "clip", False))
        if name not in allowed:
            raise build_not_provable_error(f"its pipeline has a {name}")
        special_values |= dict.fromkeys(_get_special_values(step), f"its {name}")
    return replace(
        found,
        matrix=lambda inputs: found.matrix(steps.transform(inputs)),
        special_values=special_values,
    )


def _get_special_values(step: Any) -> list[float]:
    """An encoder's levels, an imputer's code, and the quantiles that may be taken to zero."""
    stored = [*getattr(step, "categories_", ()), [getattr(step, "missing_values", None)]]
    if (quantiles := getattr(step, "quantiles_", None)) is not None:
        stored += [quantiles[0], np.median(quantiles, 0)]
    return [float(value) for values in stored for value in values if isinstance(value, Real)]


def _read_estimator(model: Any) -> Internals:
    name, booster = type(model).__name__, build_booster_adapter(model)
    is_sklearn = type(model).__module__.startswith("sklearn.")
    if isinstance(booster, XGBoost):
        if (kind := _get_booster_name(booster)) != "gbtree":
            raise build_not_provable_error(f"it is XGBoost's {kind} booster")
        best = getattr(model, "best_iteration", None) if model is not booster.booster else None
        trees = tree_dumps.read_xgboost_trees(
            booster.booster if best is None else booster.booster[: best + 1]
        )
        code = getattr(model, "missing", np.nan)
        rule = "a zero of a sparse matrix" if np.isnan(code) else f"missing={code:g}"
        return Internals(
            lambda X: _to_single_precision(_encode_categories(X, booster), code), list(trees),
            blank_codes=(0.0, code), blank_rule=f"XGBoost's blank for {rule}",
        )  # fmt: skip
    if isinstance(booster, LightGBM):
        if booster.booster.params.get("linear_tree"):
            raise build_not_provable_error("it has LightGBM's linear_tree")
        code = 0.0 if booster.booster.params.get("zero_as_missing") else np.nan
        return Internals(
            lambda X: _blank_code(_encode_categories(X, booster), code),
            list(tree_dumps.read_lightgbm_trees(booster.booster)),
            blank_codes=(code,), blank_rule="LightGBM's zero_as_missing",
        )  # fmt: skip
    if is_sklearn and name.startswith("Hist"):
        trees = tree_dumps.read_scikit_learn_trees(model)
        return Internals(lambda X: _to_matrix(model._preprocess_X(X, reset=False)), list(trees))
    if (
        is_sklearn
        and name.startswith((*AVERAGED, *BOOSTED))
        and getattr(model, "init", None) is None
    ):
        is_share = name.startswith(AVERAGED) and hasattr(model, "classes_")
        return Internals(
            lambda X: _to_single_precision(_to_matrix(X)),
            list(tree_dumps.read_scikit_learn_trees(model)),
            None,
            is_share,
        )
    if is_sklearn and hasattr(model, "coef_") and hasattr(model, "intercept_"):
        return Internals(_to_matrix, weights=_to_matrix(model.coef_).ravel())
    raise build_not_provable_error(f"it is a {name}")


def _get_booster_name(adapter: XGBoost) -> str:
    return str(json.loads(adapter.booster.save_config())["learner"]["gradient_booster"]["name"])


def _iterate_steps(step: Any) -> Iterator[Any]:
    if isinstance(step, Pipeline | ColumnTransformer):
        for _, part, *_ in step.steps if isinstance(step, Pipeline) else step.transformers_:
            yield from _iterate_steps(part)
    elif not (step is None or isinstance(step, str) or getattr(step, "func", "") is None):
        yield step


def _to_matrix(inputs: Any) -> np.ndarray:
    if hasattr(inputs, "toarray"):
        return inputs.toarray()
    if isinstance(inputs, pd.DataFrame):
        return inputs.to_numpy(float, na_value=np.nan)
    return np.asarray(inputs, float)


def _to_single_precision(values: np.ndarray, blank: float = np.nan) -> np.ndarray:
    """These libraries compare in single precision."""
    return _blank_code(values.astype(np.float32), np.float32(blank)).astype(float)


def _blank_code(values: np.ndarray, code: Any) -> np.ndarray:
    return np.where(values == code, np.nan, values)


def _encode_categories(inputs: Any, booster: Adapter) -> np.ndarray:
    if isinstance(booster, XGBoost) and hasattr(inputs, "toarray"):
        return np.where((dense := inputs.toarray()) == 0, np.nan, dense)  # what a sparse row lacks
    if not isinstance(inputs, pd.DataFrame):
        return _to_matrix(inputs)
    categories = booster.categories(inputs)
    table = as_categories(inputs, categories)
    for name, cells in table.select_dtypes("category").items():
        codes = (
            cells.cat.set_categories(own) if (own := categories.get(name)) else cells
        ).cat.codes
        table[name] = codes.where(codes >= 0)
    return _to_matrix(table)
