"""What the CCHVAE is for: how often each search asks a person to become a row unlike any real one.

The judge shares nothing with the searches. A row is *outlying* if its fifth nearest training row is
farther than for 95% of the accepted test rows, with numbers as ranks or in standard deviations.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn.compose import make_column_transformer
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import QuantileTransformer, StandardScaler

import fairtrain
from benchmarks import raw_credit
from benchmarks.cache import measure_all
from benchmarks.gap.setups import APPROVAL_RATES
from benchmarks.markdown import markdown

METHODS = ("gradient", "latent", "cchvae", "nn")
SCALES = (QuantileTransformer, StandardScaler)
NEIGHBOURS, USUAL, PEOPLE = 5, 0.95, 1000


def measure(name: str) -> dict[str, str]:
    X, y, columns = raw_credit.load() if name == "raw_credit" else fairtrain.load_dataset(name)
    data = fairtrain.FairDataModule(X, y, **columns)
    classifier = fairtrain.FairClassifier(**columns, approval_rate=APPROVAL_RATES.get(name))
    model = classifier.fit(*data.split("train")).model_
    train, test = (model.encoder.encode(data.split(split)[0]) for split in ("train", "test"))
    accepted = model.predict(torch.from_numpy(test)).accepted
    people = torch.from_numpy(test[~accepted][:PEOPLE])
    found = [model.finder().find(method, people) for method in METHODS]
    judged = [test[accepted], *(own.points[own.found].numpy() for own in found)]
    shares = []
    for scale in SCALES:
        scalars = (scale(), slice(model.space.n_scalars))
        scaled = make_column_transformer(scalars, remainder="passthrough").fit(train).transform
        index = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(scaled(train))
        real, *others = (index.kneighbors(scaled(rows))[0][:, -1] for rows in judged)
        shares.append([(own > np.quantile(real, USUAL)).mean() for own in others])
    return {
        f"`{method}`": f"{100 * by_rank:.0f} / {100 * by_size:.0f}"
        for method, by_rank, by_size in zip(METHODS, *shares, strict=True)
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    names = ("compas", "adult", "law", "dutch", "bank", "raw_credit")
    results = measure_all("plausibility", {name: partial(measure, name) for name in names})
    print(f"Outlying, %: as ranks / in standard deviations\n\n{markdown(pd.DataFrame(results))}")
