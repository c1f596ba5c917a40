"""The model in use, as a run's config names it."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import pandas as pd

from fairtrain.data.dataset import LabelledTable
from fairtrain.data.declaration import Declaration, as_tuple
from fairtrain.errors import FairtrainError
from fairtrain.runs.config import PATHS, Config
from fairtrain.runs.loading import read_options
from fairtrain.training.settings import Settings

if TYPE_CHECKING:
    from fairtrain.evaluation.incumbent import Incumbent

KEYS = ("incumbent_accept", "incumbent_inputs", "incumbent_trust")


@dataclass(frozen=True)
class ConfiguredIncumbent:
    """It has a ``file``, or else a ``column`` of past scores. ``stored`` are its config's keys."""

    file: Path | None
    column: str | None
    stored: Config

    @classmethod
    def of(cls, config: Config) -> Self | None:
        if config["incumbent"] is None:
            if stray := [key for key in KEYS if config[key] is not None]:
                raise FairtrainError(f"{stray[0]} needs an incumbent.")
            return None
        name, stored = str(config["incumbent"]), {key: config[key] for key in (*KEYS, "threshold")}
        file = Path(name).expanduser()
        if not (file.is_file() or any(file.glob("**/*.safetensors"))):
            return cls(None, name, stored | {"incumbent": name})
        return cls(file, None, stored | {"incumbent": str(file.resolve())})

    def digest(self, dataset: LabelledTable) -> str:
        """So that a model that has changed under the same name makes another job."""
        if self.file is None:
            cells = pd.util.hash_pandas_object(dataset.table[self.column], index=False)
            return hashlib.sha256(cells.to_numpy()).hexdigest()
        files = sorted(self.file.rglob("*.safetensors")) if self.file.is_dir() else [self.file]
        return "".join(hashlib.sha256(file.read_bytes()).hexdigest() for file in files)

    def bound(self, values: Config, dataset: LabelledTable, settings: Settings) -> Incumbent:
        """``values`` are the config's ``dataset`` keys."""
        from fairtrain.adapters.loading import open_foreign  # these import torch
        from fairtrain.auditing.files import read_for
        from fairtrain.auditing.incumbent import IncumbentSpec
        from fairtrain.deploy.storage import load_model

        accept, inputs, trusted = (self.stored[key] for key in KEYS)
        in_use = IncumbentSpec(self.column, self.stored["threshold"], accept, inputs)
        declared, X = Declaration.from_mapping(values), dataset.table[list(dataset.columns)]
        if self.file:
            model = open_foreign(self.file, as_tuple(trusted))
            in_use = replace(in_use, model=load_model(self.file) if model is None else model)
        if self.file and values["path"]:  # with the dtypes that its owner would give it
            paths = [Path(values[key]) for key in PATHS if values[key]]
            read = replace(declared, drop=())  # a test file need not have these
            tables = read_for(paths, in_use.model, read, read_options(values), as_tuple(inputs))
            own = pd.concat(tables)
            X = X.assign(**{name: own[name].array for name in X if name in own})
        return in_use.bound(dataset, X, declared, settings)
