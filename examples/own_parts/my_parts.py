"""A network, a cost and a search of your own. Both examples in this directory use them."""

import numpy as np
import torch
from torch import nn

import fairtrain


class Residual(nn.Module):
    def __init__(self, n_inputs, n_outputs, width=32):
        super().__init__()
        self.skip = nn.Linear(n_inputs, n_outputs)
        self.body = nn.Sequential(
            nn.Linear(n_inputs, width),
            nn.BatchNorm1d(width),
            nn.GELU(),
            nn.Dropout(0.1),
            nn.Linear(width, n_outputs),
        )

    def forward(self, rows):
        return self.skip(rows) + self.body(rows)


class LogCost(fairtrain.Cost):
    """From 1 offence to 0 is as far as from 3 to 1, or from 7 to 3."""

    name = "log"

    def position(self, values, column):
        above = values - column.minimum
        return np.sign(above) * np.log1p(np.abs(above)) / np.log1p(column.span)


class OneOrAll(fairtrain.Search):
    """Move one feature, or all together, part of the way to either limit."""

    def __init__(self, steps=16):
        self.steps = steps

    def find(self, state):
        n = state.space.n_scalars
        which = torch.cat([torch.eye(n), torch.ones(1, n)]).to(state.people)
        shares = torch.linspace(0, 1, self.steps + 1)[1:].to(which)
        moves = (shares[:, None, None] * which).flatten(0, 1)  # [candidates, n]
        for rows in state.batches(state.everyone, 2 * len(moves)):
            people = state.people[rows, None]
            own, limits = people[..., :n], state.space.limits(people)
            state.offer(rows, torch.cat([own + moves * (limit - own) for limit in limits], 1))
