"""One verdict on everyone's rows: make them legal, and score them again."""

from pathlib import Path

import numpy as np
import torch

from benchmarks.search.problem import MODEL_FILE
from fairtrain.deploy.storage import load_model


class ScoredDecision:
    def __init__(self, directory: Path) -> None:
        self.model = load_model(directory / MODEL_FILE)
        self.space = self.model.space

    def accepts(self, points: np.ndarray) -> np.ndarray:
        return self.model.predict(torch.from_numpy(points)).accepted

    def distances(self, points: np.ndarray, people: np.ndarray) -> np.ndarray:
        """To each point once it is legal; NaN where it is then rejected."""
        own = torch.from_numpy(people)
        legal = self.space.legalise(torch.from_numpy(points), own)
        return np.where(
            self.accepts(legal.numpy()), self.space.distance(legal, own).numpy(), np.nan
        )

    def cost(self, points: np.ndarray, people: np.ndarray) -> float:
        """The mean distance, where a miss costs the largest allowed, as it does in a burden."""
        distances = self.distances(points, people)
        farthest = self.space.no_recourse(torch.from_numpy(people)).numpy()
        return float(np.where(np.isnan(distances), farthest, distances).mean())
