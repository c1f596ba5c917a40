"""Measure and train away unequal burden in classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairtrain.errors import FairtrainError, FairtrainWarning

if TYPE_CHECKING:
    from fairtrain import metrics as metrics
    from fairtrain.auditing.audit import audit as audit
    from fairtrain.auditing.explain import explain as explain
    from fairtrain.auditing.result import AuditResult as AuditResult
    from fairtrain.contract import check_part as check_part
    from fairtrain.data.acf import ACFResidualizer as ACFResidualizer
    from fairtrain.data.builtin import load_dataset as load_dataset
    from fairtrain.estimators import FairClassifier as FairClassifier
    from fairtrain.estimators import FairRegressor as FairRegressor
    from fairtrain.estimators import load as load
    from fairtrain.penalty.config import PenaltyConfig as PenaltyConfig
    from fairtrain.penalty.loss import NAWBLoss as NAWBLoss
    from fairtrain.penalty.objectives import DemographicParity as DemographicParity
    from fairtrain.penalty.objectives import EqualOpportunity as EqualOpportunity
    from fairtrain.penalty.objectives import Gap as Gap
    from fairtrain.penalty.objectives import Objective as Objective
    from fairtrain.penalty.objectives import WorstGroup as WorstGroup
    from fairtrain.recourse.cost import Cost as Cost
    from fairtrain.recourse.cost import Hybrid as Hybrid
    from fairtrain.recourse.cost import Percentile as Percentile
    from fairtrain.recourse.cost import Range as Range
    from fairtrain.recourse.searches import Exact as Exact
    from fairtrain.recourse.searches import Search as Search
    from fairtrain.recourse.searches.state import SearchState as SearchState
    from fairtrain.runs.review import Review as Review
    from fairtrain.training.data_modules import ACFDataModule as ACFDataModule
    from fairtrain.training.data_modules import FairDataModule as FairDataModule
    from fairtrain.training.module import FairModule as FairModule

__version__ = "0.3.0"

# Imported on first use: torch and Lightning take seconds, which --help must not.
_HOMES = {
    "ACFDataModule": "training.data_modules",
    "ACFResidualizer": "data.acf",
    "AuditResult": "auditing.result",
    "Cost": "recourse.cost",
    "DemographicParity": "penalty.objectives",
    "EqualOpportunity": "penalty.objectives",
    "Exact": "recourse.searches",
    "FairClassifier": "estimators",
    "FairDataModule": "training.data_modules",
    "FairModule": "training.module",
    "FairRegressor": "estimators",
    "Gap": "penalty.objectives",
    "Hybrid": "recourse.cost",
    "NAWBLoss": "penalty.loss",
    "Objective": "penalty.objectives",
    "PenaltyConfig": "penalty.config",
    "Percentile": "recourse.cost",
    "Range": "recourse.cost",
    "Review": "runs.review",
    "Search": "recourse.searches",
    "SearchState": "recourse.searches.state",
    "WorstGroup": "penalty.objectives",
    "audit": "auditing.audit",
    "check_part": "contract",
    "explain": "auditing.explain",
    "load": "estimators",
    "load_dataset": "data.builtin",
}
__all__ = ["FairtrainError", "FairtrainWarning", "metrics"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("fairtrain.metrics")
    if name not in _HOMES:
        raise AttributeError(f"module 'fairtrain' has no attribute {name!r}")
    return getattr(import_module(f"fairtrain.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
