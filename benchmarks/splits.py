"""A built-in dataset, split as a training run splits it."""

import yaml

from fairtrain.data.builtin import load_config
from fairtrain.data.dataset import LabelledTable
from fairtrain.files import CONF
from fairtrain.runs.config import resolve_dataset
from fairtrain.runs.loading import build_dataset
from fairtrain.training.settings import Settings


def split_dataset(
    name: str, settings: Settings, fold_count: int = 1, fold: int = 0
) -> LabelledTable:
    defaults = yaml.safe_load((CONF / "config.yaml").read_bytes())["dataset"]
    config = resolve_dataset(defaults | load_config(name), settings.monotone)
    return build_dataset(config, settings, fold_count=fold_count, fold=fold)
