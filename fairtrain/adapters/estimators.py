"""scikit-learn's estimators and pipelines, and anything else that has ``predict``."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from fairtrain.adapters.base import Adapter, Categories
from fairtrain.adapters.boosters import as_categories, build_booster_adapter
from fairtrain.data.levels import match


class Estimator(Adapter):
    scored_class = "unknown"

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.booster = next(
            filter(None, map(build_booster_adapter, _iterate_first_steps(model))), None
        )
        names = getattr(model, "feature_names_in_", self.booster.names if self.booster else None)
        self.learn_names(names, getattr(model, "n_features_in_", None))
        self.scores = getattr(model, "predict_proba", None)
        if hasattr(model, "classes_"):
            self.decides, self.classes = True, np.asarray(model.classes_).tolist()
            self.scored_class = "second"
            if self.scores is None and len(self.classes) == 2:
                self.scores = getattr(model, "decision_function", None)
        self.takes_any_frame = self.booster is None

    def predict(self, inputs: Any) -> Any:
        return self.model.predict(inputs)

    def inputs(self, table: pd.DataFrame, categories: Categories) -> Any:
        if self.booster and not self.is_positional:
            return as_categories(table, categories)
        return super().inputs(table, categories)

    def categories(self, table: pd.DataFrame) -> Categories:
        if self.booster and self.booster.width == table.shape[1]:
            return self.booster.categories(table)
        found = {
            name: levels
            for name, levels in _iterate_encoded_columns(self.model, list(table))
            if name in table
        }
        # An earlier step may have recoded a later encoder's column, so its levels must show it.
        for step in _iterate_first_steps(self.model):
            for _, later in step.steps[1:] if isinstance(step, Pipeline) else ():
                for own, levels in _iterate_encoded_columns(
                    later, list(getattr(later, "feature_names_in_", ()))
                ):
                    name = own if own in table else own.rpartition("__")[2]
                    if name in table and np.mean(match(table[name].dropna(), levels) >= 0) > 0.5:
                        found.setdefault(name, levels)
        return dict(found)

    def typed(self, table: pd.DataFrame, written: pd.DataFrame) -> pd.DataFrame:
        return self.booster.typed(table, written) if self.booster else super().typed(table, written)

    def leaves(self, inputs: Any) -> np.ndarray | None:
        """The leaves that rows fall in, if the model is a forest or a pipeline that ends in one."""
        from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

        model = getattr(self.model, "best_estimator_", self.model)
        forest = model[-1] if isinstance(model, Pipeline) else model
        if not isinstance(forest, RandomForestClassifier | ExtraTreesClassifier):
            return None
        has_steps = forest is not model and len(model) > 1
        return forest.apply(model[:-1].transform(inputs) if has_steps else inputs)


def _iterate_first_steps(model: Any) -> Iterator[Any]:
    """``model``, and each part of it that is handed the same values."""
    yield model
    if isinstance(model, Pipeline):
        steps = (step for _, step in model.steps if step not in (None, "passthrough"))
        inner = [next((step for step in steps if not isinstance(step, SimpleImputer)), None)]
    elif calibrated := getattr(model, "calibrated_classifiers_", None):
        inner = [calibrated[0].estimator]
    elif voters := getattr(model, "named_estimators_", None):
        inner = list(voters.values())
    elif type(model).__name__ == "FrozenEstimator":
        inner = [model.estimator]
    else:  # a search's, a tuned threshold's, and the encoder inside histogram boosting
        inner = [vars(model).get(name) for name in ("best_estimator_", "_preprocessor")]
        inner += [vars(model).get("estimator_")] * ("Threshold" in type(model).__name__)
    for part in inner:
        if hasattr(part, "__dict__"):
            yield from _iterate_first_steps(part)


def _iterate_encoded_columns(model: Any, names: list[str]) -> Iterator[tuple[str, list[Any]]]:
    """Each column that an encoder reads as it is, with the encoder's levels."""
    for step in _iterate_first_steps(model):
        if isinstance(step, ColumnTransformer) and names:
            for _, part, columns in step.transformers_:
                if hasattr(part, "n_features_in_"):
                    own = getattr(part, "feature_names_in_", None)
                    yield from _iterate_encoded_columns(
                        part, list(np.array(names)[columns] if own is None else own)
                    )
        elif len(categories := getattr(step, "categories_", ())) == len(names):
            for name, levels in zip(names, categories, strict=True):
                yield str(name), pd.Series(levels).dropna().tolist()
