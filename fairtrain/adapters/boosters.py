"""XGBoost, LightGBM and CatBoost: their scikit-learn wrappers, and their native boosters."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairtrain.adapters.base import Adapter, Categories
from fairtrain.data.declaration import Declaration
from fairtrain.data.levels import mask_missing_codes, match
from fairtrain.errors import FairtrainError, format_values

FROM_FILE = "opened_by_fairtrain"
UNHEARD_OF = "\0"  # a category that no model has met


class _Booster(Adapter):
    scored_class, takes_any_frame = "unknown", False

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if hasattr(model, "predict_proba"):
            self.decides, self.classes = True, np.asarray(model.classes_).tolist()
            self.scores, self.scored_class = model.predict_proba, "second"

    def predict(self, inputs: Any) -> Any:
        return self.model.predict(inputs)

    def inputs(self, table: pd.DataFrame, categories: Categories) -> Any:
        return table.to_numpy(copy=True) if self.is_positional else as_categories(table, categories)


def as_categories(table: pd.DataFrame, categories: Categories) -> pd.DataFrame:
    """Boosters take text only as pandas categories, which a file or another frame may not have."""
    recoded = {
        name: _as_category(table[name], levels)
        for name, levels in categories.items()
        if levels and table[name].dtype != "category"
    }
    return table.assign(**recoded)


def _as_category(cells: pd.Series, levels: Sequence[Any]) -> pd.Categorical:
    """By Python's equality. To pandas, a 1 is not the level True, and would become a blank."""
    codes, distinct = cells.factorize(use_na_sentinel=False)
    indices = {level: index for index, level in enumerate(levels)}
    known = np.array([indices.get(cell, -1) for cell in distinct], np.intp)
    return pd.Categorical.from_codes(known[codes], pd.Index(levels), validate=False)


class XGBoost(_Booster):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.booster = model.get_booster() if hasattr(model, "get_booster") else model
        self.learn_names(self.booster.feature_names, self.booster.num_features())

    def predict(self, inputs: Any) -> Any:
        is_native = self.model is self.booster
        return self.model.inplace_predict(inputs) if is_native else self.model.predict(inputs)

    def refuse_ambiguous(
        self, table: pd.DataFrame, categories: Categories, declared: Declaration
    ) -> None:
        """Only a wrapper in memory knows the ``missing`` code that it was trained with."""
        coded = {
            n: mask_missing_codes(table[n], codes)
            for n, codes in declared.missing.items()
            if n in table
        }
        if coded and (self.model is self.booster or self.booster.attr(FROM_FILE)):
            given, emptied = (self.inputs(t, categories) for t in (table, table.assign(**coded)))
            if not np.array_equal(self.predict(given), self.predict(emptied)):
                raise FairtrainError(
                    f"XGBoost does not record whether it took the codes in {format_values(coded)} "
                    "for blanks. If it did, empty those cells. If not, leave them out of missing."
                )

    def categories(self, table: pd.DataFrame) -> Categories:
        types = dict(zip(table, self.booster.feature_types or (), strict=False))
        found: Categories = {name: None for name in types if types[name] == "c"}
        if found and not (stored := self.booster.get_categories(export_to_arrow=True)).empty():
            for name, (_, levels) in zip(table, stored.to_arrow(), strict=True):
                found |= {} if levels is None else {name: levels.to_pylist()}
        return found


class LightGBM(_Booster):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.booster = getattr(model, "booster_", model)
        self.checks_names = model is not self.booster
        self.learn_names(self.booster.feature_name())

    def categories(self, table: pd.DataFrame) -> Categories:
        """It keeps the levels of each pandas category in order, but not whose they were."""
        stored, lists = self.booster.dump_model(1)["feature_infos"], self.booster.pandas_categorical
        names, lists = zip(table, self.booster.feature_name(), strict=True), lists or ()
        found: Categories = {name: None for name, own in names if stored.get(own, {}).get("values")}
        if len(own := table.select_dtypes("category").columns) == len(lists):
            return found | dict(zip(own, lists, strict=True))
        later = list(table.columns)
        for levels in lists:
            fitting = [n for n in later if np.mean(match(table[n].dropna(), levels) >= 0) > 0.5]
            texts = [name for name in later if table[name].dtype.kind not in "iufb"]
            # An ordered category is no categorical feature, so it may look like any number.
            options = [*(n for n in fitting if n in found or n in texts), *fitting, *texts]
            if options:
                found[options[0]], later = levels, later[later.index(options[0]) + 1 :]
        return found


class CatBoost(_Booster):
    def __init__(self, model: Any) -> None:
        Adapter.__init__(self, model)
        self.learn_names(model.feature_names_)
        if len(model.classes_):
            self.decides, self.classes = True, model.classes_.tolist()
            self.scores = partial(model.predict, prediction_type="Probability")

    def predict(self, inputs: Any) -> Any:
        return self.model.predict(inputs, **({"prediction_type": "Class"} if self.decides else {}))

    def categories(self, table: pd.DataFrame) -> Categories:
        return dict.fromkeys(table.columns[self.model.get_cat_feature_indices()])

    def typed(self, table: pd.DataFrame, written: pd.DataFrame) -> pd.DataFrame:
        """It keeps only hashes of its levels. So try which it knows: ``01``, say, or 1."""
        plain, names = super().typed(table, written), list(self.categories(table))
        written = written[names].fillna("")  # it takes no NaN among categories
        typed = plain.assign(**written)

        def scores(name: str, cells: Any) -> np.ndarray:
            inputs = self.inputs(typed.assign(**{name: cells}).head(2000), {})
            return self.model.predict(inputs, prediction_type="RawFormulaVal")

        for name in names:
            if plain[name].dtype.kind != "f":
                cells = plain[name].fillna("")
                unknown = scores(name, UNHEARD_OF)
                known = [np.sum(scores(name, each) != unknown) for each in (written[name], cells)]
                typed[name] = written[name] if known[0] > known[1] else cells
        return typed


BY_LIBRARY: dict[str, type[Adapter]] = {
    "xgboost": XGBoost,
    "lightgbm": LightGBM,
    "catboost": CatBoost,
}


def build_booster_adapter(model: Any) -> Adapter | None:
    libraries = (base.__module__.partition(".")[0] for base in type(model).__mro__)
    return next((BY_LIBRARY[name](model) for name in libraries if name in BY_LIBRARY), None)
