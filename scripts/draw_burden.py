"""Draw the worked example of docs/method.md: equal error rates, and unequal burden."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fairtrain

# In percentiles of income and savings, the model accepts where NORMAL @ person > LEVEL.
NORMAL, LEVEL = np.array([0.8, 0.6]), 61
GROUPS = {
    "A": ("#0072B2", "o", [(25, 60), (50, 10), (62, 48), (45, 78), (80, 30), (72, 70), (88, 58),
                           (58, 90), (92, 84), (32, 88)]),
    "B": ("#D55E00", "s", [(30, 20), (7, 34), (55, 62), (70, 38), (40, 68), (84, 14), (66, 80),
                           (80, 47), (22, 92), (94, 36)]),
}  # fmt: skip


def draw() -> Figure:
    figure = Figure((7.6, 4.3), layout="constrained")
    axes = figure.subplots()
    income = np.array([0, 100])
    axes.fill_between(income, (LEVEL - NORMAL[0] * income) / NORMAL[1], 110, color="0.93", lw=0)
    for row, (name, (colour, marker, people)) in enumerate(GROUPS.items()):
        people = np.array(people)
        short = (LEVEL - people @ NORMAL).clip(0)
        axes.scatter(*people[short == 0].T, c=colour, marker=marker, alpha=0.3, lw=0)
        axes.scatter(*people[short > 0].T, c=colour, marker=marker, s=60)
        for person, distance in zip(people[short > 0], short[short > 0], strict=True):
            arrow = {"arrowstyle": "-|>", "color": colour, "lw": 1.6, "shrinkB": 0}
            axes.annotate("", person + distance * NORMAL, person, arrowprops=arrow)
            axes.text(
                person[0], person[1] - 6.5, f"{distance / 100:.2f}", color=colour, ha="center"
            )
        labels = {"y_true": [True] * len(people), "y_pred": short == 0, "desired": True}
        labels["sensitive_features"] = [name] * len(people)
        fnr = fairtrain.metrics.false_negative_rate(**labels)[name]
        burden = fairtrain.metrics.burden(distances=short / 100, **labels)[name]
        axes.text(104, 80 - 36 * row, f"Group {name}", color=colour, size=12, weight="bold")
        figures = f"{fnr:.0%} wrongly rejected\nmean distance {burden:.2f}"
        axes.text(104, 76 - 36 * row, figures, size=12, va="top", linespacing=1.5)
    axes.text(2, 2, "Rejected", size=12, color="0.3")
    axes.text(98, 94, "Accepted", size=12, color="0.3", ha="right")
    axes.set(xlim=(0, 100), ylim=(0, 100), aspect=1)
    axes.set(xlabel="Income, percentile", ylabel="Savings, percentile")
    axes.set_title("Twenty people who would all have repaid", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    draw().savefig(
        Path(__file__).parents[1] / "docs/images/burden.png", dpi=110, bbox_inches="tight"
    )
