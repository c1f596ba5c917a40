"""From a model, or the path of its file, to its adapter."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from fairtrain import model_files
from fairtrain.adapters.base import Adapter
from fairtrain.adapters.boosters import FROM_FILE, build_booster_adapter
from fairtrain.adapters.estimators import Estimator
from fairtrain.adapters.modules import EncodedModule, Module
from fairtrain.adapters.onnx_graphs import OnnxGraph
from fairtrain.data.encoding import Encoder
from fairtrain.errors import FairtrainError, format_values
from fairtrain.extras import report_missing_extras


def build_adapter(model: Any, encoder: Encoder | None = None) -> Adapter:
    if isinstance(model, torch.export.ExportedProgram):
        model = model.module()
    if isinstance(model, torch.nn.Module):
        return EncodedModule(model, encoder) if encoder else Module(model)
    if encoder:
        raise FairtrainError("encoder is for a torch module that reads NAWBLoss's inputs.")
    if type(model).__name__ == "ModelProto":
        model = _create_session(model.SerializeToString())
    if type(model).__name__ == "InferenceSession":
        return OnnxGraph(model)
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    elif hasattr(model, "is_fitted") and not model.is_fitted():  # CatBoost's
        raise NotFittedError(f"This {type(model).__name__} is not fitted yet.")
    if booster := build_booster_adapter(model):
        return booster
    if hasattr(model, "predict"):
        return Estimator(model)
    if callable(model):
        return Adapter(model)
    raise FairtrainError(
        f"Cannot audit a {type(model).__name__}: give a fitted estimator, a booster, a torch "
        "module, an ONNX model, a model's file, or a function from a table to predictions."
    )


def open_foreign(path: Path, trusted: Sequence[str] = ()) -> Any:
    """The model in a file of another library's; None if the file is of no kind that is read."""
    if (
        not path.is_file()
        or (kind := model_files.detect_file_kind(path)) not in model_files.AUDITED
    ):
        return None
    try:
        return _load_model_file(path, kind, trusted)
    except FairtrainError, ImportError, PermissionError:
        raise
    except Exception as error:  # each library has its own
        cause = str(error).strip().splitlines()[0][:300] if str(error) else type(error).__name__
        raise FairtrainError(f"{path} looks like {kind}, but does not open: {cause}") from error


@report_missing_extras()
def _load_model_file(path: Path, kind: str, trusted: Sequence[str]) -> Any:
    if kind == model_files.ONNX:
        return _create_session(str(path))
    if kind == model_files.LIGHTGBM:
        import lightgbm

        return lightgbm.Booster(model_str=path.read_text(encoding="utf-8"))
    if kind == model_files.CATBOOST:
        import catboost

        is_binary = path.read_bytes().startswith(b"CBM1")
        return catboost.CatBoost().load_model(str(path), "cbm" if is_binary else "json")
    if kind == model_files.XGBOOST:
        import xgboost

        booster = xgboost.Booster(model_file=(stored := bytearray(path.read_bytes())))
        if not (wrapper := booster.attr("scikit_learn")):
            return booster
        # Unlike the booster, the wrapper that saved it stops at its best iteration.
        model = xgboost.XGBClassifier() if "classifier" in wrapper else xgboost.XGBRegressor()
        model.load_model(stored)
        model.get_booster().set_attr(**{FROM_FILE: "1"})
        return model
    import skops.io

    if untrusted := set(skops.io.get_untrusted_types(file=path)) - set(trusted):
        raise FairtrainError(
            f"{path} holds types that skops does not vouch for: "
            f"{format_values(sorted(untrusted))}. If you trust them, name them after --trust, or "
            "load it yourself."
        )
    return skops.io.load(path, trusted=list(trusted))


@report_missing_extras()
def _create_session(model: str | bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised as well
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
