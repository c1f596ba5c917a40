"""Who runs against whom, and what counts as winning."""

from dataclasses import dataclass, field, replace
from typing import Any

DATASETS = ("adult", "compas")
SIZES = (1, 1_000, 100_000)


@dataclass(frozen=True)
class Contender:
    """``settings`` override the tuned ones. A slow contender stops at ``most_rows``."""

    name: str
    library: str
    method: str
    settings: dict[str, Any] = field(default_factory=dict)
    most_rows: int = SIZES[-1]


@dataclass(frozen=True)
class Target:
    """Against a contest's first peer, at 1,000 rows and up."""

    speedup: float | None = None
    no_fewer_valid: bool = False
    valid: float | None = None
    distance_ratio: float | None = None
    datasets: tuple[str, ...] = DATASETS


@dataclass(frozen=True)
class Contest:
    ours: tuple[Contender, ...]
    peers: tuple[Contender, ...] = ()
    target: Target | None = None


def _ours(*methods: str) -> tuple[Contender, ...]:
    return tuple(Contender(f"`{method}`", "ours", method) for method in methods)


QUICK = Contender("`gradient`, quick", "ours", "gradient", {"thorough": False})
THOROUGH = Contender("`gradient`, thorough", "ours", "gradient")
VANILLA = Contender("ReLax VanillaCF, tuned", "relax", "vanilla")
# Shorter moves than the tuned setting's, but fewer of them valid.
SMALL_STEPS = Contender(
    "ReLax VanillaCF, small steps",
    "relax",
    "vanilla",
    {"n_steps": 20, "lr": 0.01, "lambda_": 10.0},
    most_rows=1_000,
)
CCHVAE = Contender("ReLax CCHVAE", "relax", "cchvae", most_rows=1_000)
# ReLax 0.2.9 decodes 100 samples a step and then scores only the first, so one does as well.
ONE_SAMPLE = replace(CCHVAE, name="ReLax CCHVAE, one sample", settings={"n_search_samples": 1})
SPHERE = Contender("ReLax GrowingSphere", "relax", "sphere", most_rows=200)
DICE = Contender("DiCE random", "dice", "random", most_rows=30)

CONTESTS = {
    "gradient": Contest(
        (QUICK,), (VANILLA,), Target(speedup=2, no_fewer_valid=True, distance_ratio=1)
    ),
    "thorough": Contest(
        (THOROUGH,),
        (replace(VANILLA, most_rows=1_000), SMALL_STEPS),
        Target(distance_ratio=0.5, datasets=("adult",)),
    ),
    "vae": Contest(_ours("cchvae", "latent"), (CCHVAE, ONE_SAMPLE), Target(speedup=10, valid=0.99)),
    "spheres": Contest(_ours("spheres"), (SPHERE, DICE), Target(speedup=10)),
    "nn": Contest(_ours("nn")),
}
