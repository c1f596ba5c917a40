"""Lightning data modules: a table that is checked, split and encoded once."""

import copy
import hashlib
import math
from functools import cached_property
from typing import Annotated, Any, Self, Unpack

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from pytorch_lightning import LightningDataModule
from torch import Tensor

from fairtrain.checks import Amount, Count, Flag, Seed, check
from fairtrain.data.acf import ACFResidualizer
from fairtrain.data.dataset import LabelledTable
from fairtrain.data.declaration import Columns, Declaration, Task
from fairtrain.data.encoding import Encoder
from fairtrain.data.frames import as_table, as_target
from fairtrain.data.groups import NO_GROUPS, intersect
from fairtrain.data.limits import MIN_STORED_ROWS
from fairtrain.data.splits import build_splitter
from fairtrain.errors import FairtrainError
from fairtrain.penalty.sampling import build_holdout_mask
from fairtrain.training.batches import InOrder, Shuffled
from fairtrain.training.teacher import Teacher

STEPS_PER_EPOCH = 24
BATCH_SIZES = (32, 4096)
HELD_OUT_BATCH = 4096
MEMBER_BATCH_SIZE = 256  # the penalty draws its own, larger samples
Size = Annotated[Amount, Field(lt=1)]


def compute_default_batch_size(n_rows: int) -> int:
    """The power of two that makes an epoch about the same number of steps on any table."""
    return int(np.clip(2 ** round(math.log2(max(n_rows / STEPS_PER_EPOCH, 1))), *BATCH_SIZES))


def compute_balancing_weights(
    groups: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Kamiran and Calders' weights, ``P(group) P(label) / P(group, label)``."""
    cells = groups * (labels.max() + 1) + labels
    by_group, by_label, by_cell = (np.bincount(codes, weights) for codes in (groups, labels, cells))
    return by_group[groups] * by_label[labels] / by_cell.sum() / by_cell[cells]


class FairDataModule(LightningDataModule):
    """A table for :class:`~fairtrain.FairModule`. All that it learns is from the training rows.

    Args:
        X, y: The table and its labels, whose ``columns`` are described as for
            :class:`~fairtrain.FairClassifier`. The other settings are that class's too.
        validation_size, test_size: Shares of the rows, drawn evenly from each group and class.
            Either may be 0.
        with_context: Whether encoded rows carry the sensitive columns too, after the features.

    Attributes:
        rows: By split (``train``, ``val``, ``test``): the encoded rows, ``[n, width]``.

    >>> import fairtrain
    >>> X, y, columns = fairtrain.load_dataset("compas")
    >>> data = FairDataModule(X, y, **columns)
    >>> X_test, y_test = data.split("test")
    >>> X_test.shape, data.encode(X_test).shape
    ((1056, 8), torch.Size([1056, 6]))
    """

    residualises = False
    teacher: Teacher | None = None
    epoch_rows: int | None = None  # all training rows, unless set

    def __init__(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        validation_size: float = 0.2,
        test_size: float = 0.2,
        batch_size: int | None = None,
        reweight: bool = False,
        use_sensitive: bool = False,
        monotone: bool = True,
        task: Task = "classification",
        with_context: bool = False,
        random_state: int = 0,
        **columns: Unpack[Columns],
    ) -> None:
        super().__init__()
        self.seed = check("random_state", random_state, Seed)
        self.options = {
            "task": check("task", task, Task),
            "batch_size": check("batch_size", batch_size, Count | None),
            "reweight": check("reweight", reweight, Flag),
            "use_sensitive": check("use_sensitive", use_sensitive, Flag),
            "monotone": check("monotone", monotone, Flag),
            "acf": self.residualises,
        }
        if not isinstance(X, LabelledTable):  # as it is from a run, which splits in its own ways
            sizes = (
                check("validation_size", validation_size, Size),
                check("test_size", test_size, Size),
            )
            X = LabelledTable.build(
                as_table(X),
                as_target(y, X),
                Declaration.from_keywords(columns),
                sample_weight=sample_weight,
                split=build_splitter(*sizes, self.seed),
                **{name: self.options[name] for name in ("task", "use_sensitive", "monotone")},
            )
        if not X.attributes and (reweight or self.residualises):
            raise FairtrainError(NO_GROUPS)
        self.dataset: LabelledTable = X
        self.with_context = with_context or self.residualises
        self.batch_size = batch_size or compute_default_batch_size(len(X.rows["train"]))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Weight averaging copies the module during training, and a running Trainer has no copy."""
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self) | {"trainer": None}, memo))
        return twin

    @cached_property
    def encoder(self) -> Encoder:
        table, schema, train = self.dataset.table, self.dataset.schema, self.dataset.rows["train"]
        encoder = Encoder.fit(
            table,
            schema,
            self.with_context,
            train,
            weights=self.dataset.weights,
            fewest_rows=MIN_STORED_ROWS,
        )
        return encoder.with_blanks_of(table)

    @cached_property
    @torch.inference_mode(False)
    def rows(self) -> dict[str, Tensor]:
        encoded = self.encoder.encode(self.dataset.table)
        return {split: torch.from_numpy(encoded[rows]) for split, rows in self.dataset.rows.items()}

    @cached_property
    def identity(self) -> str:
        """Equal for two data modules exactly if they give a module the same rows."""
        dataset = self.dataset
        described = (dataset.fingerprint, dataset.schema, dataset.labels, self.with_context)
        return hashlib.sha256(repr(described).encode()).hexdigest()

    @property
    def effects(self) -> Tensor | None:
        """``[context, features]``: what a network's first layer subtracts, if anything."""
        return None

    def unweighted(self) -> Self:
        other = copy.copy(self)
        other.options = self.options | {"reweight": False}
        return other

    def with_epoch_length(self, step_count: int) -> Self:
        """A copy whose epochs have that many small batches, whatever the table's size."""
        other = copy.copy(self)
        other.batch_size = min(self.batch_size, MEMBER_BATCH_SIZE)
        other.epoch_rows = step_count * other.batch_size
        return other

    def encode(self, X: Any) -> Tensor:
        """``[n, width]``: other rows, as a module reads them."""
        return torch.from_numpy(self.encoder.encode(as_table(X)))

    def split(self, name: str) -> tuple[pd.DataFrame, pd.Series]:
        """``X`` and ``y`` of ``"train"``, ``"val"`` or ``"test"``, as they were given."""
        dataset, rows = self.dataset, self._positions(name)
        table, y = dataset.table.iloc[rows][list(dataset.columns)], dataset.y[rows]
        labels = pd.Series(dataset.labels.classes).iloc[y] if dataset.labels else pd.Series(y)
        return table, labels.set_axis(table.index).rename(dataset.target)

    def _positions(self, split: str) -> np.ndarray:
        if split not in self.dataset.rows:
            raise FairtrainError(
                f"There are no {split!r} rows. The splits are train, val and test, and the last "
                "two need a validation_size or a test_size above 0."
            )
        return self.dataset.rows[split]

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil((self.epoch_rows or len(self.dataset.rows["train"])) / self.batch_size)

    @cached_property
    def holdout_mask(self) -> np.ndarray | None:
        """With no validation rows: the training rows that the regulariser is kept from."""
        rows = self.dataset.rows
        return None if "val" in rows else build_holdout_mask(len(rows["train"]), self.seed)

    def weighted(self, split: str) -> tuple[Tensor, np.ndarray]:
        """A split's encoded rows, and their weights."""
        return self.rows[split], self.dataset.weights_in(split)

    @property
    def unseen(self) -> tuple[Tensor, np.ndarray]:
        """As :meth:`weighted`, for the rows that the regulariser never sees."""
        if self.holdout_mask is None:
            return self.weighted("val")
        rows, weights = self.weighted("train")
        return rows[self.holdout_mask], weights[self.holdout_mask]

    @cached_property
    def target_scale(self) -> tuple[float, float]:
        """A regression target's spread and mean. Standardised, any unit suits one learning rate."""
        y = self.dataset.y[self.dataset.rows["train"]]
        return float(y.std()) or 1.0, float(y.mean())

    def targets(self, split: str) -> Tensor:
        """``[n]``: class numbers for several classes; else floats, of which 1 is desired."""
        dataset, rows = self.dataset, self._positions(split)
        if dataset.labels is None:
            spread, mean = self.target_scale
            return torch.from_numpy((dataset.y[rows] - mean) / spread).float()
        if len(dataset.labels.classes) > 2:
            return torch.from_numpy(dataset.y[rows])
        return torch.from_numpy(dataset.desired[rows]).float()

    def train_dataloader(self) -> Shuffled:
        dataset, rows = self.dataset, self.rows["train"]
        weights = dataset.weights_in("train")
        weights = weights / weights.mean()
        if self.options["reweight"]:
            groups = intersect(dataset.attributes_in("train")).codes
            weights = weights * compute_balancing_weights(
                groups, dataset.y[dataset.rows["train"]], weights
            )
        targets = self.targets("train") if self.teacher is None else self.teacher.targets
        tensors = (rows, targets, torch.from_numpy(weights).float())
        return Shuffled(
            tensors, self.steps_per_epoch, self.seed, lambda: self.trainer, self.epoch_rows
        )

    def val_dataloader(self) -> InOrder:
        return self._held_out("val") if "val" in self.rows else InOrder([])

    def test_dataloader(self) -> InOrder:
        return self._held_out("test")

    def predict_dataloader(self, X: Any = None) -> InOrder:
        """The rows of ``X``, or else the test rows, in order."""
        rows = self.encode(self.split("test")[0] if X is None else X)
        return InOrder(rows.split(HELD_OUT_BATCH))

    def _held_out(self, split: str) -> InOrder:
        """Interleaved, so that each batch is a fair sample even of a sorted table."""
        positions = torch.from_numpy(self._positions(split))
        rows, targets, n = (
            self.rows[split],
            self.targets(split),
            -(-len(positions) // HELD_OUT_BATCH),
        )
        return InOrder([(rows[k::n], targets[k::n], positions[k::n]) for k in range(n)])


class ACFDataModule(FairDataModule):
    """Also fits an :class:`~fairtrain.ACFResidualizer`, its ``residualizer``, on the training rows.

    Batches stay in the original features. The network's first layer subtracts the groups' effects,
    so that burden is measured in what people can change and not in residuals.

    >>> import fairtrain
    >>> X, y, columns = fairtrain.load_dataset("compas")
    >>> ACFDataModule(X, y, **columns).residualizer.effects_.shape
    (2, 6)
    """

    residualises = True

    @cached_property
    def residualizer(self) -> ACFResidualizer:
        residualizer = ACFResidualizer([feature.name for feature in self.dataset.schema.sensitive])
        rows, weights = self.weighted("train")
        return residualizer.fit_encoded(self.encoder, rows.numpy(), weights)

    @property
    def effects(self) -> Tensor:
        return torch.from_numpy(self.residualizer.coefficients_).float()
