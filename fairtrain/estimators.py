"""scikit-learn estimators on the command line's pipeline. Fitting writes no files."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fairtrain.checks import Share, check
from fairtrain.components import to_plain_data
from fairtrain.data.dataset import LabelledTable
from fairtrain.data.declaration import Declaration, Task
from fairtrain.data.frames import as_target, build_frame_converter, has_names
from fairtrain.data.inference import build_declaration
from fairtrain.data.reencoding import translate_desired
from fairtrain.data.schema import Schema
from fairtrain.data.splits import join_tables
from fairtrain.deploy.explain import explain_with_nearest, explain_with_reasons, restore_index
from fairtrain.deploy.model import Deployable, Model
from fairtrain.deploy.storage import load_model, save_model
from fairtrain.errors import FairtrainError, record_warnings
from fairtrain.nn.modules import NetworkFactory
from fairtrain.penalty.config import PenaltyConfig
from fairtrain.penalty.objectives import Objective
from fairtrain.precision import use_plain_torch
from fairtrain.recourse.cost import Cost
from fairtrain.recourse.searches import Search
from fairtrain.training.settings import Hardware, Settings

if TYPE_CHECKING:
    from fairtrain.auditing.incumbent import IncumbentSpec
    from fairtrain.training.module import FairModule
    from fairtrain.training.pipeline import Training

Names = Sequence[str]


@dataclass(kw_only=True, repr=False, eq=False)
class _FairEstimator(BaseEstimator, Deployable):
    _task: ClassVar[Task]

    sensitive: Names = ()
    missing: Mapping[str, Sequence[Any]] | None = None
    edges: Mapping[str, Sequence[float]] | None = None
    ordinal: Mapping[str, Sequence[Any]] | None = None
    real: Names = ()
    count: Names = ()
    categorical: Names = ()
    drop: Names = ()
    dummies: Mapping[str, Names] | None = None
    weight: str | None = None
    use_sensitive: bool = False
    acf: bool = False
    network: NetworkFactory | None = None
    hidden: Sequence[int] = Settings.hidden
    epochs: int = Settings.epochs
    batch_size: int | None = None
    learning_rate: float = Settings.learning_rate
    weight_decay: float | None = None
    accelerator: str = "cpu"
    random_state: int | np.random.RandomState | None = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """``X`` ``[n, columns]`` has the features and sensitive columns; the rest are ``[n]``."""
        self._fit(X, y, sample_weight, {})
        return self

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, apart: Mapping[str, tuple[Any, Any]]
    ) -> Training:
        """``apart`` has the ``X`` and ``y`` of any validation or test rows that the caller gave."""
        from fairtrain.training.pipeline import train  # Lightning is slow to import
        from fairtrain.training.stacks import RunContext

        params, seed = self.get_params(deep=False), self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = int(np.random.default_rng(seed).integers(2**31))
        settings = Settings.from_mapping(params | {"task": self._task, "seed": seed})
        in_use, sizes = self._in_use(), {}
        if settings.needs_validation or in_use:
            sizes["val"] = check("validation_size", params["validation_size"], Share)
        if in_use:
            sizes["test"] = check("test_size", params["test_size"], Share)
        if unused := apart.keys() - sizes.keys():
            raise FairtrainError(
                f"X_{unused.pop()} would go unused. Validation rows choose among strengths, and "
                "test rows judge the result beside an incumbent."
            )
        table, target, split = join_tables(X, y, apart, sizes, seed)
        declared = Declaration.from_mapping(params)
        declared = replace(declared, desired=translate_desired(declared.desired, y))
        if in_use and (column := in_use.column_of(table)):
            declared = replace(declared, drop=(*declared.drop, column))
        if apart and sample_weight is not None:
            raise FairtrainError("With X_val or X_test, name a column of every table as weight.")
        dataset = LabelledTable.build(
            table, target, declared, sample_weight=sample_weight, split=split, task=self._task,
            use_sensitive=settings.use_sensitive, monotone=settings.monotone,
        )  # fmt: skip
        incumbent = (
            in_use.bound(dataset, build_frame_converter(X)(table), declared, settings)
            if in_use
            else None
        )
        context = RunContext(Hardware(accelerator=params["accelerator"]))
        training = train(dataset, settings, context, incumbent)
        arguments = self._arguments(params | {"random_state": seed})
        self._adopt(replace(training.candidates.model, arguments=arguments))
        if not has_names(X):
            del self.feature_names_in_
        return training

    def _in_use(self) -> IncumbentSpec | None:
        return None

    def deployed(self) -> Model:
        check_is_fitted(self)
        return self.model_

    def _arguments(self, params: dict[str, Any]) -> dict[str, Any]:
        """Those that are not at their defaults, as plain data."""
        if isinstance(params.get("penalty"), PenaltyConfig):
            params = params | {"penalty": asdict(params["penalty"])}
        given = to_plain_data(params, keep_tuples=True)
        changed = [item.name for item in fields(self) if given[item.name] != item.default]
        return {name: given[name] for name in (*changed, "random_state")}

    @classmethod
    def from_module(cls, module: FairModule) -> Self:
        """A trained :class:`~fairtrain.FairModule`, to predict with, audit and save.

        It is a copy, held at the reference's approval rate. Of several strengths, it has the one
        with the least net gap left within the accuracy budget, on the validation rows.
        """
        if (task := module.settings.task) != cls._task:
            raise FairtrainError(f"The module is for {task}, and {cls.__name__} is not.")
        parts = ("network", "searches", "methods", "cost", "objective")
        return cls._of(
            module.deployed(), **{name: getattr(module.settings, name) for name in parts}
        )

    @classmethod
    def _of(cls, model: Model, **parts: Any) -> Self:
        """With the arguments that would train ``model`` again. ``parts`` are never stored."""
        known = (model.arguments or _infer_arguments(model)) | parts
        estimator = cls(**{name: known[name] for name in cls._get_param_names() if name in known})
        estimator._adopt(model)
        return estimator

    def _adopt(self, model: Model) -> None:
        self.model_ = model
        self.feature_names_in_, self.n_features_in_ = (
            np.array(model.columns, object),
            len(model.columns),
        )

    def _table(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return self.model_.table(X, type(self).__name__)

    def _encode(self, X: Any) -> torch.Tensor:
        table = self._table(X)
        return torch.from_numpy(self.model_.encoder.encode(table))

    def save(self, path: str | Path, *, include_pool: bool = False) -> Path:
        """Write one self-contained file. It holds training rows only with ``include_pool``."""
        check_is_fitted(self)
        return save_model(self.model_, path, include_pool)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


@dataclass(kw_only=True, repr=False, eq=False)
class FairClassifier(ClassifierMixin, _FairEstimator):
    """An MLP trained against unequal burden, at its unregularised reference's approval rate.

    Args:
        lambda_nawb: The points of accuracy that closing the gap is worth; 0.5 by default. From a
            list, or under ``"auto"``, the least net gap left within the budget is chosen on
            ``validation_size`` of the rows.
        incumbent: The model in use, as :func:`~fairtrain.audit` takes it, or the name of a column
            of its past scores. It becomes the reference, and ``lambda_nawb`` is then ``"auto"``.
        network, searches, methods, cost, objective: Ours by name, or your own objects.

    The arguments that describe columns are those of :class:`~fairtrain.data.declaration.Columns`.
    The other arguments are those of ``docs/configuration.md``.

    Attributes:
        classes_: The labels, sorted.
        directions_: By feature, ``higher``, ``lower``, ``either`` or ``unclear``.
        lambda_nawb_: The strength in use.
        review_: With an incumbent: the :class:`~fairtrain.Review`, on ``test_size`` of the rows.
        threshold_: A row is accepted if its probability of a desired class is above this.

    >>> import fairtrain
    >>> X, y, columns = fairtrain.load_dataset("compas")
    >>> model = FairClassifier(**columns, epochs=2).fit(X, y)
    >>> model.predict_proba(X[:5]).shape
    (5, 2)
    >>> model.counterfactuals(X[:5]).cf_found.all().item()
    True
    """

    _task = "classification"

    desired: Any = None
    lambda_nawb: float | Sequence[float] | Literal["auto"] | None = None
    fixed: Names = ()
    increase_only: Names = ()
    decrease_only: Names = ()
    higher_is_better: Names = ()
    lower_is_better: Names = ()
    either_way: Names = ()
    bounds: Mapping[str, Sequence[float | None]] | None = None
    derived: Mapping[str, str | None] | Literal[False] | None = None
    step_size: Mapping[str, float] | None = None
    largest_change: Mapping[str, float] | None = None
    objective: Objective | str = Settings.objective
    searches: Sequence[Search | str] = Settings.searches
    methods: Sequence[Search | str] = Settings.methods
    cost: Cost | str = Settings.cost
    cost_weights: Mapping[str, float] | None = None
    penalty: PenaltyConfig | Mapping[str, Any] | None = None
    monotone: bool = True
    max_accuracy_drop: float | None = None
    max_auc_drop: float | None = None
    max_bad_rate_rise: float | None = None
    approval_rate: float | None = None
    threshold: float | None = None
    reweight: bool = False
    reject_option: bool = False
    n_seeds: int = 1
    validation_size: float = 0.25
    incumbent: Any = None
    incumbent_accept: str | None = None
    incumbent_inputs: Names | None = None
    impact_against: Mapping[str, Any] | None = None
    test_size: float = 0.2

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        X_test: Any = None,
        y_test: Any = None,
    ) -> Self:
        """``X`` ``[n, columns]`` has the features and sensitive columns; ``y`` is ``[n]``.

        Any validation and test rows that are needed are drawn from ``X``, unless they are given.
        An incumbent must not have been fitted on them.
        """
        given = {"val": (X_val, y_val), "test": (X_test, y_test)}
        apart = {name: own for name, own in given.items() if any(v is not None for v in own)}
        with record_warnings() as warned:
            training = self._fit(X, y, sample_weight, apart)
        self.__dict__.pop("review_", None)
        if training.incumbent:
            from fairtrain.runs.results import RunResults
            from fairtrain.runs.review import Review

            with use_plain_torch():
                self.review_ = Review.of(RunResults(training).measure(), "", warned)
        return self

    def _in_use(self) -> IncumbentSpec | None:
        if self.incumbent is None:
            if self.incumbent_accept or self.incumbent_inputs:
                raise FairtrainError("incumbent_accept and incumbent_inputs need an incumbent.")
            return None
        from fairtrain.auditing.incumbent import IncumbentSpec

        return IncumbentSpec(
            self.incumbent, self.threshold, self.incumbent_accept, self.incumbent_inputs
        )

    def __getstate__(self) -> dict[str, Any]:
        """A review holds test rows, so it is not pickled."""
        return {name: value for name, value in super().__getstate__().items() if name != "review_"}

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = copy.copy(self)
        twin.__dict__.update(copy.deepcopy(vars(self), memo))
        return twin

    def __sklearn_clone__(self) -> Self:
        """scikit-learn would put an unfitted twin in the incumbent's place."""
        twin = BaseEstimator.__sklearn_clone__(copy.copy(self).set_params(incumbent=None))
        return twin.set_params(incumbent=self.incumbent)

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        assert model.labels is not None
        classes = pd.Series(model.labels.classes).to_numpy()
        self._order = model.labels.numpy_order  # which scikit-learn's scorers expect
        self.classes_ = classes[self._order]
        self.directions_ = model.encoder.directions
        self.lambda_nawb_, self.threshold_ = model.settings["lambda_nawb"], model.threshold

    def predict(self, X: Any) -> np.ndarray:
        """``[n]`` labels, which follow the decision at ``threshold_``."""
        rows = self._encode(X)
        return self.classes_[self._order.argsort()[self.model_.predict(rows).classes]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """``[n, classes]``, in the order of ``classes_``. The reject option changes none."""
        rows = self._encode(X)
        return self.model_.predict(rows).probabilities[:, self._order]

    def counterfactuals(
        self,
        X: Any,
        method: Search | str = "gradient",
        *,
        max_changes: int | None = None,
        alternatives: int = 1,
        in_words: bool = False,
        thorough: bool = True,
        X_train: Any = None,
        y_train: Any = None,
    ) -> pd.DataFrame:
        """The rejected rows, under ``X``'s index: the features, ``cf_found`` and ``cf_distance``.

        Args:
            max_changes: Give the short reasons of :func:`~fairtrain.explain`, with at most this
                many changes, in place of the nearest row.
            alternatives: Up to this many rows for each person, which change different features.
            in_words: Add ``cf_changes``, such as ``"income 31,000 -> 34,200"``.
            thorough: If false, ``gradient`` stops at the first accepted point.
            X_train, y_train: The pool of ``nn``, ``mo`` and ``rt``, if the model has none.
        """
        table, model = self._table(X), self.model_
        if max_changes is not None:
            if method != "gradient" or not thorough:
                raise FairtrainError(
                    "max_changes has its own search. Leave out method and thorough."
                )
            found = explain_with_reasons(model, table, max_changes, alternatives=alternatives)
            return restore_index(found, table, in_words)
        if X_train is not None:
            model = model.with_training_rows(self._table(X_train), as_target(y_train, X_train))
        found = explain_with_nearest(
            model, table, method, alternatives=alternatives, thorough=thorough, in_words=in_words
        )
        return restore_index(found, table, in_words)


@dataclass(kw_only=True, repr=False, eq=False)
class FairRegressor(RegressorMixin, _FairEstimator):
    """An MLP regressor. With ``acf`` it reads residuals, and needs ``sensitive`` at prediction too.

    The arguments are :class:`FairClassifier`'s. ``lambda_nawb`` must stay 0: nobody is rejected.

    >>> import fairtrain
    >>> X, _, _ = fairtrain.load_dataset("compas")
    >>> model = FairRegressor(sensitive=["race", "sex"], acf=True, epochs=2)
    >>> model.fit(X.drop(columns="age"), X.age).predict(X[:5]).shape
    (5,)
    """

    _task = "regression"

    lambda_nawb: float = 0.0

    def predict(self, X: Any) -> np.ndarray:
        """``[n]``, in the target's units."""
        rows = self._encode(X)
        return self.model_.outputs(rows)[:, 0].numpy()


def _infer_arguments(model: Model) -> dict[str, Any]:
    """For a model that no estimator made."""
    schema = Schema(tuple(column.feature for column in model.encoder.features), model.sensitive)
    used = {*model.encoder.inputs, *(f.name for f in model.sensitive), model.weight}
    described = {
        "desired": list(model.labels.desired) if model.labels else None,
        "drop": tuple(name for name in model.columns if name not in used),
        "weight": model.weight,
        "random_state": model.settings["seed"],
    }
    described["impact_against"] = model.settings.get("impact_against") or None
    return model.settings | build_declaration(schema).to_keywords() | described


def load(
    path: str | Path, *, network: NetworkFactory | None = None
) -> FairClassifier | FairRegressor:
    """Open a saved model, a run's ``model/`` or the run's directory. No stored code is run.

    A model with a network of your own needs the same ``network`` factory again.

    >>> import fairtrain, tempfile
    >>> X, y, columns = fairtrain.load_dataset("compas")
    >>> model = FairClassifier(**columns, lambda_nawb=0, epochs=1).fit(X, y)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     (load(model.save(directory)).predict(X) == model.predict(X)).all().item()
    True
    """
    model = load_model(path, network)
    own = network if model.settings["network"] else None
    return (FairClassifier if model.labels else FairRegressor)._of(model, network=own)
