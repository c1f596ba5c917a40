"""DiCE with its defaults. It reads tables: counts as whole numbers, categories as text."""

from dataclasses import dataclass

import dice_ml
import numpy as np
import pandas as pd
from raiutils.exceptions import UserConfigValidationException

from benchmarks.search.problem import Problem, Search


@dataclass(frozen=True)
class Classifier:
    """The network as a scikit-learn classifier of tables. Columns are named by position."""

    problem: Problem

    def table(self, rows: np.ndarray) -> pd.DataFrame:
        problem = self.problem
        counts = {i: np.rint(rows[:, i] * n).astype(int) for i, n in enumerate(problem.steps)}
        levels = {a: rows[:, a:b].argmax(1).astype(str) for a, b in problem.blocks}
        fixed = {i: rows[:, i].astype(float) for i in range(problem.n_movable, rows.shape[1])}
        return pd.DataFrame(counts | levels | fixed).rename(columns=str)

    def rows(self, table: pd.DataFrame) -> np.ndarray:
        problem = self.problem
        rows = np.zeros((len(table), problem.train.shape[1]), np.float32)
        rows[:, table.columns.astype(int)] = table.to_numpy(np.float32)
        rows[:, : problem.n_scalars] /= problem.steps
        for start, stop in problem.blocks:
            rows[:, start:stop] = rows[:, [start]] == np.arange(stop - start)
        return rows

    def predict_proba(self, table: pd.DataFrame) -> np.ndarray:
        values = self.rows(table)
        *hidden, (last_weight, last_bias) = self.problem.layers
        for weight, bias in hidden:
            values = np.maximum(values @ weight + bias, 0)
        accepted = (1 + np.tanh((values @ last_weight + last_bias) / 2)) / 2
        return np.hstack([1 - accepted, accepted])


def build(problem: Problem, method: str) -> Search:
    classifier = Classifier(problem)
    train = classifier.table(problem.train)
    data = dice_ml.Data(
        dataframe=train.assign(accepted=problem.train_accepted.astype(int)),
        continuous_features=list(train.select_dtypes("number")),
        outcome_name="accepted",
    )
    explainer = dice_ml.Dice(data, dice_ml.Model(classifier, backend="sklearn"), method=method)
    movable = [name for name in train if int(name) < problem.n_movable]

    def search(people: np.ndarray) -> np.ndarray:
        points = people.copy()
        try:
            explanations = explainer.generate_counterfactuals(
                classifier.table(people),
                total_CFs=1,
                desired_class=1,
                features_to_vary=movable,
                random_seed=0,
            )
        except UserConfigValidationException as error:
            if "No counterfactuals found" in str(error):
                return points
            raise
        for index, example in enumerate(explanations.cf_examples_list):
            if (found := example.final_cfs_df_sparse) is not None:
                points[index] = classifier.rows(found[train.columns])[0]
        return points

    return search
