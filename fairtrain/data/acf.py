"""Additive counterfactual fairness: keep the part of each feature that groups do not explain."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fairtrain.data.declaration import Declaration
from fairtrain.data.encoding import Encoder
from fairtrain.data.frames import as_table
from fairtrain.data.inference import infer_schema
from fairtrain.data.weighting import resolve_row_weights
from fairtrain.errors import FairtrainError

BLOCK_ROWS = 65_536


class ACFResidualizer(TransformerMixin, BaseEstimator):
    """Replace each feature by its residual from a least-squares fit on the sensitive columns.

    Sensitive columns may be categorical or continuous. They are needed by ``transform`` too, and
    are left out of its result. Numbers keep their units; a category becomes one residual column
    for each level, or a single one if it has two.

    ``effects_`` has a row for each sensitive number or level, and a column for each output.
    """

    def __init__(self, sensitive: Sequence[str] = (), categorical: Sequence[str] = ()) -> None:
        self.sensitive = sensitive
        self.categorical = categorical

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        table, declared = as_table(X), Declaration.from_mapping(self.get_params())
        # Only a feature that moves has ranks, which would list the rows' values.
        declared = replace(declared, fixed=tuple(table.columns))
        schema = infer_schema(table, declared, False, need_groups=False, relate=False)
        encoder = Encoder.fit(
            table, schema, with_context=True, fill_blanks=True, keep_far_values=True
        )
        self.feature_names_in_ = np.array(table.columns, object)
        self.n_features_in_ = table.shape[1]
        rows = encoder.encode(table, dtype=np.float64)
        return self.fit_encoded(encoder, rows, resolve_row_weights(X, None, sample_weight))

    def fit_encoded(self, encoder: Encoder, rows: np.ndarray, weights: np.ndarray) -> Self:
        """Fit on training ``rows`` that ``encoder`` encoded with their context."""
        if not encoder.context:
            raise FairtrainError("ACF needs at least one sensitive column.")
        width = encoder.feature_width
        blocks = [slice(start, start + BLOCK_ROWS) for start in range(0, len(rows), BLOCK_ROWS)]
        self.encoder_ = encoder
        self.means_ = np.sum([weights[b] @ rows[b] for b in blocks], axis=0) / weights.sum()
        centred = ((rows[b] - self.means_) * np.sqrt(weights[b, None]) for b in blocks)
        moments = np.sum([block[:, width:].T @ block for block in centred], axis=0)
        # One-hot levels are collinear; the least-norm solution leaves the same residuals.
        self.coefficients_ = np.linalg.lstsq(moments[:, width:], moments[:, :width], rcond=1e-12)[0]
        return self

    @property
    def effects_(self) -> pd.DataFrame:
        encoder = self.encoder_
        names, spans = np.array(encoder.output_names), encoder.spans
        inputs, outputs = encoder.positions(encoder.context), encoder.positions(encoder.features)
        effects = self.coefficients_[:, outputs] * spans[outputs] / spans[inputs, None]
        return pd.DataFrame(effects, names[inputs], names[outputs])

    def transform(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        encoder, table = self.encoder_, as_table(X)
        centred = encoder.encode(table, dtype=np.float64) - self.means_
        features, context = np.hsplit(centred, [encoder.feature_width])
        outputs = encoder.positions(encoder.features)
        residuals = (features - context @ self.coefficients_)[:, outputs] * encoder.spans[outputs]
        return pd.DataFrame(residuals, table.index, self.get_feature_names_out())

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        encoder = self.encoder_
        return np.array(encoder.output_names, object)[encoder.positions(encoder.features)]
