"""Simple moves to try: one feature alone, all together, and back toward the person."""

import torch
from torch import Tensor

from fairtrain.recourse.margin import compute_value_and_gradient
from fairtrain.recourse.searches.state import SearchState
from fairtrain.recourse.space import Space

SHARES_OF_REACH = (0.999, 0.75, 0.5, 0.25, 0.1)
SHARES_KEPT = (0.0, 0.6, 0.9)  # of a change that is traded for another
EVEN_SHARE = 0.95  # of the best distance, when all scalars move together
MOST_TRADED, MOST_GIVEN, MOST_PROMISING = 6, 4, 20


def try_scalars_alone(state: SearchState, rows: Tensor, share: float) -> None:
    """Move each scalar each way that it may go, by a share of its room or of the best distance.

    Where there is a gradient, only the most promising few, so that time is linear in the columns.
    """
    space, margin = state.space, state.decision.margin
    ways = space.way_indices
    tried = min(len(ways), MOST_PROMISING) if margin else len(ways)
    for batch in state.batches(rows, tried) if tried else ():
        people, best = state.people[batch], state.distance[batch, None]
        fall, rise = space.room(people)
        if space.flagged:  # any value fills a blank at the same cost
            best = best.where(~space.is_blank(people), torch.inf)
        shifts = share * torch.stack([-fall.minimum(best), rise.minimum(best)], 1)
        own, ends = people[:, None, : space.n_scalars], space.moved(people[:, None], shifts)
        chosen = ways.expand(len(batch), -1)
        if margin and tried < len(ways):
            slope = compute_value_and_gradient(margin, people)[1][:, None, : space.n_scalars]
            chosen = ways[(slope * (ends - own)).flatten(1)[:, ways].topk(tried).indices]
        values = ends.flatten(1).gather(1, chosen)[..., None]
        points = own.repeat(1, tried, 1).scatter_(2, chosen[..., None] % space.n_scalars, values)
        state.offer(batch, points)


def try_scalars_together(state: SearchState, rows: Tensor) -> None:
    """Share the best distance evenly among the scalars: all, or all but its largest change.

    Where one long move is accepted, no slope leads from it to several short ones.
    """
    space, margin = state.space, state.decision.margin
    assert margin is not None
    for batch in state.batches(rows, 4) if space.n_scalars > 1 else ():
        people, best = state.people[batch], state.best[batch]
        fall, rise = space.room(people)
        slope = compute_value_and_gradient(margin, people)[1][:, : space.n_scalars]
        room = torch.where((rise > 0) & ((slope >= 0) | (fall <= 0)), rise, -fall)
        largest = space.scalar_costs(best, people).abs().argmax(1, keepdim=True)
        rooms = torch.stack([room, room.scatter(1, largest, 0)], 1)
        sharing = rooms.count_nonzero(2).clamp_(min=1)
        each = (EVEN_SHARE * state.distance[batch, None] / sharing.sqrt())[..., None]
        state.offer(batch, space.moved(people[:, None], rooms.clamp(-each, each)))


def build_switches(space: Space) -> Tensor:
    """``[levels, movable columns]``: added to a person, each level outranks their own."""
    return 2 * torch.eye(space.n_movable, device=space.device)[space.n_scalars :]


def try_single_features(
    state: SearchState, rows: Tensor, shares: tuple[float, ...] = SHARES_OF_REACH
) -> None:
    """Move each scalar alone by several amounts; then switch each category."""
    space = state.space
    for share in shares:
        try_scalars_alone(state, rows, share)
    if space.blocks:
        distant = rows[state.distance[rows] > space.cheapest_switch]
        for batch in state.batches(distant, space.n_movable):
            state.offer(batch, state.people[batch, None, : space.n_movable] + build_switches(space))


def shorten(state: SearchState, rows: Tensor, bisections: int = 8) -> None:
    """Bisect the line from the positions of each person's scalars to those of their best point."""
    space = state.space
    for batch in state.batches(state.solved(rows), 1):
        points, own = state.best[batch, : space.n_movable], state.people[batch]
        far = space.position(points)
        back = space.position(own) - far
        share = far.new_zeros(len(batch), 1)
        for step in range(1, bisections + 1):
            trial = share + 0.5**step
            values = space.axes.value(far + trial * back)
            points[:, : space.n_scalars] = values.where(back != 0, points[:, : space.n_scalars])
            _, accepted = state.offer(batch, points[:, None], score_all=True)
            share = torch.where(accepted, trial, share)


def polish(state: SearchState, rows: Tensor, rounds: int) -> None:
    """Undo part or all of one feature's change, alone or in exchange for more of another's."""
    space = state.space
    rows = state.solved(rows)
    traded, levels = min(space.n_scalars, MOST_TRADED), slice(space.n_scalars, space.n_movable)
    for turn in range(rounds):
        before, changed = state.distance[rows], state.best[rows] != state.people[rows]
        for batch in state.batches(rows[changed[:, levels].any(1)], len(space.blocks)):
            state.offer(batch, _undo_categories(state, batch))
        # Only what has changed can be given back, and most people change one or two features.
        n_changed = changed[:, : space.n_scalars].sum(1).clamp_(max=MOST_GIVEN)
        for given in range(1, MOST_GIVEN + 1):
            for batch in state.batches(rows[n_changed == given], 3 * given * (traded + 1)):
                state.offer(batch, _trade_scalars(state, batch, traded, given, turn))
        if not len(rows := rows[state.distance[rows] < 0.99 * before]):
            break


def _undo_categories(state: SearchState, rows: Tensor) -> Tensor:
    space = state.space
    points = state.best[rows, None, : space.n_movable].repeat(1, len(space.blocks), 1)
    for index, block in enumerate(space.blocks):
        points[:, index, block] = state.people[rows, block]
    return points


def _trade_scalars(state: SearchState, rows: Tensor, traded: int, given: int, turn: int) -> Tensor:
    """Give back some of one of the ``given`` largest changes; spend the saving on another."""
    space = state.space
    best, people = state.best[rows, : space.n_movable], state.people[rows]
    change = space.scalar_costs(best, people)
    # The largest changes; among equals, such as the unchanged features, a random few.
    ties, up, down = state.own_draws(rows, turn, 3, space.n_scalars).unbind(1)
    which = (change.abs() + 1e-6 * ties).topk(traded).indices
    size, (fall, rise) = change.abs(), space.room(people)
    upward = rise * up > fall * down
    way = torch.where(size > 0, change.sign(), upward * 2 - 1)[:, None]

    def within(sizes: Tensor) -> Tensor:
        """The farthest legal values that cost less than ``[rows, candidates, scalars]``."""
        own, values = people[:, None, : space.n_scalars], space.moved(people[:, None], way * sizes)
        whole = (values * way * space.steps - 1e-3).floor_() / space.steps * way
        values = torch.where(space.whole, whole, values)
        return values.where((values - own) * way > 0, own)

    def picked(values: Tensor) -> Tensor:
        return values.gather(2, which[:, None].expand(-1, values.shape[1], -1))

    kept = within(size[:, None] * size.new_tensor(SHARES_KEPT)[:, None])
    kept_size = space.scalar_costs(kept, people[:, None])
    saved = picked(size[:, None].square() - kept_size.square())[..., :given].flatten(1)[..., None]
    raised = within((size[:, None].square() + 0.9 * saved).sqrt())
    scalars = best[:, None, : space.n_scalars]
    raised = picked(raised.where((raised - scalars) * way > 0, scalars))
    # [rows, what is given back, what it is spent on (first: nothing), traded features]
    alone = torch.eye(traded, dtype=torch.bool, device=best.device)
    spends = torch.cat([torch.zeros_like(alone[:1]), alone])
    values = torch.where(spends, raised[:, :, None], picked(scalars)[:, None])
    gives = alone[:given].repeat(len(SHARES_KEPT), 1)[:, None]
    kept = picked(kept)[..., :given].flatten(1)[..., None, None]
    values = torch.where(gives, kept, values).flatten(1, 2)
    points = best[:, None].repeat(1, values.shape[1], 1)
    return points.scatter_(2, which[:, None].expand_as(values), values)
