"""What kind of model a file holds, from its first bytes. Nothing in it is run."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

FAIRTRAIN, SKOPS, ONNX = "a fairtrain model", "a skops file", "an ONNX model"
XGBOOST, LIGHTGBM, CATBOOST = "an XGBoost model", "a LightGBM model", "a CatBoost model"
PICKLE, TORCH = "a pickle", "a PyTorch file"
AUDITED = (SKOPS, ONNX, XGBOOST, LIGHTGBM, CATBOOST)
_BY_SUFFIX = {
    ".skops": SKOPS,
    ".onnx": ONNX,
    **dict.fromkeys([".pkl", ".pickle", ".joblib"], PICKLE),
    **dict.fromkeys([".pt", ".pth", ".pt2", ".ckpt"], TORCH),
}


def detect_file_kind(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(256)
    if head[8:10] == b'{"' or path.suffix == ".safetensors" or not head:
        try:
            with safe_open(path, "np") as stored:
                is_ours = "fairtrain_format" in (stored.metadata() or {})
            return FAIRTRAIN if is_ours else "another program's safetensors file"
        except SafetensorError:
            if not head.startswith(b"{"):
                return FAIRTRAIN  # and damaged, as loading it will say
    is_json = head.lstrip().startswith(b"{")
    if is_json and b"learner" in head:
        return XGBOOST
    if head.startswith(b"CBM1") or (is_json and (b"ctr_data" in head or b"features_info" in head)):
        return CATBOOST
    if head.split()[:1] == [b"tree"]:
        return LIGHTGBM
    other = PICKLE if head.startswith(b"\x80") else "a file of another kind"
    return _BY_SUFFIX.get(path.suffix.lower(), other)


def get_advice(kind: str) -> str:
    """What to do with a file that is not a fairtrain model."""
    if kind in AUDITED:
        return "It can be audited."
    if kind in (PICKLE, TORCH):
        better = "skops.io.dump" if kind == PICKLE else "torch.onnx.export"
        return (
            "Opening a pickle can run any code. Load it yourself and call fairtrain.audit, or save "
            f"the model with {better}."
        )
    return "Audits also open skops, ONNX, XGBoost (JSON or UBJSON), LightGBM and CatBoost files."
