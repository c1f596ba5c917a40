"""A checked table with its schema, groups and split: what training and audits start from."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from fairtrain.data.ambiguity import require_unambiguous_levels
from fairtrain.data.declaration import Declaration, Task
from fairtrain.data.directions import infer_directions
from fairtrain.data.groups import Attribute, build_attributes, intersect
from fairtrain.data.inference import infer_schema, open_to_inference
from fairtrain.data.labels import Labels, parse_regression_target
from fairtrain.data.levels import mask_missing_codes
from fairtrain.data.links import propagate_directions
from fairtrain.data.schema import Schema
from fairtrain.data.weighting import is_weighted, resolve_row_weights
from fairtrain.errors import FairtrainError, format_values, warn

BEYOND_CHANCE = 10  # rows of a class, which no random split keeps wholly out of training
# From each row's stratum to the positions of the rows in "train", "val" and "test".
Splitter = Callable[[np.ndarray], dict[str, np.ndarray]]


@dataclass(frozen=True)
class LabelledTable:
    """``y`` holds positions in ``labels.classes``, or numbers when ``labels`` is None.

    A row whose weight is 0 is in no split. ``weight`` names the column of the ``weights``, if any.
    """

    table: pd.DataFrame
    schema: Schema
    columns: tuple[str, ...]  # the table's, without the target
    target: str
    labels: Labels | None
    y: np.ndarray
    attributes: list[Attribute]
    rows: dict[str, np.ndarray]
    weights: np.ndarray
    weight: str | None
    people: np.ndarray | None = None  # a code for each row, where people have several

    @classmethod
    def build(
        cls,
        table: pd.DataFrame,
        target: pd.Series,
        declared: Declaration,
        *,
        sample_weight: Any = None,
        split: Splitter | None = None,
        task: Task = "classification",
        use_sensitive: bool = False,
        monotone: bool = True,
    ) -> Self:
        """Without ``split``, every row is a training row. ``monotone`` infers directions."""
        if table.empty:
            raise FairtrainError("The table has no rows.")
        target = mask_missing_codes(target, declared.missing.get(str(declared.target), ()))
        labels = Labels.fit(target, declared.desired) if task == "classification" else None
        y = labels.codes(target) if labels else parse_regression_target(target)
        if labels is None:  # no prediction is the better one
            declared = replace(declared, higher_is_better=(), lower_is_better=(), finds_links=False)
        schema = infer_schema(table, declared, use_sensitive)
        attributes = build_attributes(table, schema.sensitive)
        rows = {"train": np.arange(len(table))}
        if split:
            strata = intersect(attributes).codes if attributes else np.zeros(len(y), int)
            rows = split(strata * len(labels.classes) + y if labels else strata)
        weights = resolve_row_weights(table, declared.weight, sample_weight)
        rows = {name: own[weights[own] > 0] for name, own in rows.items()}
        columns = tuple(name for name in table if name != declared.target)
        dataset = cls(
            table, schema, columns, str(target.name), labels, y, attributes, rows, weights,
            declared.weight,
        )  # fmt: skip
        dataset._check_split()
        features, train = schema.features, rows["train"]
        outcomes = dataset.desired if labels else y
        require_unambiguous_levels(features, table.iloc[train], outcomes[train])
        if labels and monotone:
            features = infer_directions(
                open_to_inference(features, table, declared), table, rows["train"],
                dataset.desired_in("train"), dataset.weights_in("train"),
            )  # fmt: skip
        features = propagate_directions(features, table)
        return replace(dataset, schema=replace(schema, features=features))

    @cached_property
    def desired(self) -> np.ndarray:
        """Whether each row's true class is a desired one."""
        assert self.labels is not None
        return np.array(self.labels.is_desired)[self.y]

    @property
    def desired_share(self) -> float:
        """Of the training rows."""
        return float(np.average(self.desired_in("train"), weights=self.weights_in("train")))

    def desired_in(self, split: str) -> np.ndarray:
        return self.desired[self.rows[split]]

    def weights_in(self, split: str) -> np.ndarray:
        return self.weights[self.rows[split]]

    def attributes_in(self, split: str) -> list[Attribute]:
        return [attribute.take(self.rows[split]) for attribute in self.attributes]

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the columns in use, the target, the split and any weights."""
        digest = hashlib.sha256(self.y.tobytes())
        for feature in self.schema.features + self.schema.context:
            digest.update(feature.name.encode())
            cells = feature.cells(self.table)
            digest.update(pd.util.hash_pandas_object(cells, index=False).to_numpy())
        for rows in self.rows.values():
            digest.update(rows.astype(np.int64).tobytes())
        if is_weighted(self.weights):
            digest.update(self.weights.tobytes())
        return digest.hexdigest()

    def _check_split(self) -> None:
        for name, rows in self.rows.items():
            if not len(rows):
                raise FairtrainError(
                    f"The {name} split is empty: {len(self.table):,} rows are too few, "
                    "or too many of them share one date or person."
                )
        if self.labels and len(np.unique(self.desired[self.rows["train"]])) < 2:
            raise FairtrainError(
                "The training rows have one class. They need both desired and other outcomes."
            )
        if self.labels:
            self._check_classes(self.labels)

    def _check_classes(self, labels: Labels) -> None:
        """A second file may spell an outcome its own way, which would count as another one."""
        unlearnt = self.y[~np.isin(self.y, self.y[self.rows["train"]]) & (self.weights > 0)]
        if len(unlearnt):
            names = format_values(labels.classes[code] for code in np.unique(unlearnt))
            said = f"{self.target!r} has {names} in {len(unlearnt):,} row(s), and none in training."
            if len(unlearnt) >= BEYOND_CHANCE:
                raise FairtrainError(f"{said} Spell each outcome in one way, or leave those out.")
            warn(f"{said} It counts as a class of its own.")
