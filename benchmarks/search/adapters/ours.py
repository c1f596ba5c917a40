"""fairtrain. Unlike the peers', its time includes making rows legal and scoring them again."""

import torch

from benchmarks.search.problem import MODEL_FILE, Problem, Search
from fairtrain.deploy.storage import load_model
from fairtrain.recourse.searches.gradient import GradientSearch


def build(problem: Problem, method: str, thorough: bool = True) -> Search:
    finder = load_model(problem.directory / MODEL_FILE).finder()
    search = GradientSearch(thorough) if method == "gradient" else method
    return lambda people: finder.find(search, torch.from_numpy(people)).points.numpy()
