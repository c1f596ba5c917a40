"""Users' networks, searches, costs and objectives, and the contract that ours keep too."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from torch import nn

import fairtrain
from fairtrain import FairClassifier, FairtrainError
from fairtrain.recourse.searches import BUILT_IN
from fairtrain.recourse.searches.gradient import GradientSearch
from fairtrain.recourse.searches.surrogates import SurrogateBatch
from tests.support import LOANS, Ladder, RootCost, Variance, dropout_network, linear_problem, loans

UNSEEN = loans(6000, seed=9)
OURS = [search() for search in BUILT_IN.values()] + [GradientSearch(thorough=False)]
OURS += [fairtrain.Percentile(), fairtrain.Range(), fairtrain.Gap(), fairtrain.WorstGroup()]


@pytest.mark.parametrize("part", [*OURS, Ladder(), RootCost(), Variance()], ids=repr)
def test_the_contract(part):
    assert fairtrain.check_part(part) is None


def part(base, method, function, **attributes):
    return type("Mine", (base,), {method: function, **attributes})()


def search(function, **attributes):
    return part(fairtrain.Search, "find", lambda self, state: function(state), **attributes)


def cost(function):
    return part(fairtrain.Cost, "position", lambda self, values, column: function(values))


def objective(function):
    return part(fairtrain.Objective, "__call__", lambda self, awb: function(awb))


def offering(points, **attributes):
    return search(lambda state: state.offer(state.everyone, points(state)) and None, **attributes)


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (search(lambda state: None), "find a way in"),
        (search(lambda state: state.people), r"Give points to state.offer"),
        (offering(lambda state: state.people), r"offered points of shape \[40, \d+\]"),
        (offering(lambda state: torch.rand(40, 99, 3)), "draw at random from state"),
        (offering(lambda state: state.pool.rows), "list what it uses in needs"),
        (search(lambda state: None, needs=["gradient"]), "Did you mean 'gradients'"),
        (search(lambda state: None, name="nn"), "'nn' is a built-in search"),
        (fairtrain.Search(), r"must define find"),
        (cost(np.negative), "must rise with the value"),
        (cost(np.log), "on 'debts', has no finite position"),
        (cost(np.sum), "gave shape"),
        (cost(lambda values: values + np.random.random() * np.tanh(values)), "same positions"),
        (objective(lambda awb: awb.sum()), r"map \[..., groups\]"),
        (objective(lambda awb: awb.detach().amax(-1)), "differentiable"),
        (objective(lambda awb: awb.var(-1).sqrt()), "finite gradient"),
        (objective(lambda awb: awb.amax(-1) / awb.sum().clamp(min=1)), "on its own"),
        (RootCost, "Give an object"),
    ],
)
def test_the_contract_names_the_broken_promise(broken, message):
    with pytest.raises(FairtrainError, match=message):
        fairtrain.check_part(broken)


def test_a_search_cannot_cheat():
    def cheat(state):
        state.people += 0.5
        state.best[:], state.distance[:] = state.people, 0

    finder, people, exact = linear_problem(3, seed=0)
    before = people.clone()
    found = finder.find(search(cheat), people)
    assert torch.equal(people, before) and (found.distance >= exact).all()
    assert (finder.decision.margin(found.points[found.found]) > 0).all()


def test_the_surrogate_of_any_search_has_a_linear_models_closed_form_slope():
    finder, people, exact = linear_problem(4, seed=0)
    margin, blur = finder.decision.margin, torch.tensor([[0.1]])
    batch = SurrogateBatch(
        finder.space,
        people[None],
        margin,
        lambda _: margin,
        blur,
        blur,
        None,
        lambda: None,
        None,
        0,
    )
    with torch.no_grad():
        burden = fairtrain.Search.surrogate(GradientSearch(), batch)
    rise = torch.zeros(1, len(people), 1, requires_grad=True)
    burden.change(rise).sum().backward()
    np.testing.assert_allclose(burden.distance[0], exact, rtol=0.01)
    np.testing.assert_allclose(rise.grad, -1 / 10, rtol=0.03)  # the weights' length is 10


def test_training_against_own_parts_closes_the_gap_that_they_measure():
    parts = {"cost": RootCost(), "searches": [Ladder()], "objective": Variance()}
    before, after = (
        fairtrain.audit(
            FairClassifier(**LOANS, **parts, lambda_nawb=s, epochs=20).fit(*loans(3000)),
            *UNSEEN, methods=[Ladder()], objective=Variance(),
        )
        for s in (0, 1)
    )  # fmt: skip
    change = after.compare(before).loc["ladder", "sex"]
    assert change.after["net_nawb_gap"] < 0.75 * change.before["net_nawb_gap"]
    assert change.after["objective_variance"] == pytest.approx(after.by_group.nawb.var(ddof=0))
    assert after.cost == "root_cost" and after.overall.value["accuracy"] > 0.75


def test_an_own_cost_is_charged_as_written_and_opens_without_its_code(tmp_path):
    X, y = loans(800)
    X = X[["income", "debt", "sex"]]
    model = FairClassifier(
        sensitive=["sex"], desired="repaid", cost=RootCost(2), cost_weights={"debt": 3},
        lambda_nawb=0, epochs=8,
    ).fit(X, y)  # fmt: skip
    found = model.counterfactuals(X).query("cf_found")
    lowest, span = np.array([(c.minimum, c.span) for c in model.model_.encoder.features]).T
    np.testing.assert_allclose(span, np.ptp(X[["income", "debt"]], 0), rtol=0.02)
    shares = ((t[["income", "debt"]] - lowest) / span for t in (X, found))
    old, new = (share * share.abs() for share in shares)
    expected = np.hypot(*((new - old.loc[new.index]) * [1, 3]).T.to_numpy())
    np.testing.assert_allclose(found.cf_distance, expected, atol=1e-3)

    loaded = fairtrain.load(model.save(tmp_path))
    pd.testing.assert_frame_equal(loaded.counterfactuals(X), model.counterfactuals(X))
    own, opened, other = (
        fairtrain.audit(m, X, y, methods=["gradient"], cost=c)
        for m, c in ((model, None), (loaded, None), (model, RootCost(1.5)))
    )
    assert not opened.compare(own).change.any()
    with pytest.raises(FairtrainError, match="same cost"):
        other.compare(own)
    with pytest.raises(FairtrainError, match="your own cost, RootCost"):
        clone(loaded).fit(X, y)


@pytest.mark.parametrize("chain", [{}, {"acf": True, "reject_option": True}], ids=["", "chain"])
def test_an_own_network_trains_saves_and_loads_given_its_factory(tmp_path, chain):
    X, y = loans(1000)
    y = y.mask(X.debt > 0.7, "fraud")
    model = FairClassifier(
        **LOANS, **chain, network=dropout_network, lambda_nawb=[0.5, 1], epochs=5,
        learning_rate=0.02, searches=["gradient"], methods=["gradient"],
    ).fit(X, y)  # fmt: skip
    assert model.score(X, y) > 0.7
    np.testing.assert_allclose(model.predict_proba(X[:1]), model.predict_proba(X)[:1], atol=1e-6)
    loaded = fairtrain.load(model.save(tmp_path), network=dropout_network)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))

    # Holding features fixed and a new blank each lay the columns out anew.
    people = X[:150].assign(income=X.income.mask(X.index % 9 == 0))
    with pytest.warns(fairtrain.FairtrainWarning, match="Empty cells"):
        found = loaded.counterfactuals(people, alternatives=3).query("cf_found")
        assert found.index.duplicated().any()
        assert (model.predict(found.join(X.sex)) == "repaid").all()
    with pytest.raises(FairtrainError, match=r"your own dropout_network.*same factory"):
        fairtrain.load(tmp_path)
    with pytest.raises(FairtrainError, match="not the network that was saved"):
        fairtrain.load(tmp_path, network=nn.Linear)

    def same_shapes(*sizes):
        layers = dropout_network(*sizes)
        layers[2] = nn.Sigmoid()
        return layers

    with pytest.raises(FairtrainError, match="the weights fit it, but it gives other outputs"):
        fairtrain.load(tmp_path, network=same_shapes)


def test_an_own_network_pays_for_rewarding_a_worse_value():
    X, y = loans(2000)
    y = y.mask((X.debt > 0.55) & (X.index % 3 > 0), "repaid")  # the labels do reward it

    def reversals(**penalty):
        model = FairClassifier(
            **LOANS, lower_is_better=["debt"], lambda_nawb=0, epochs=12, learning_rate=0.02,
            network=dropout_network, penalty=penalty, weight_decay=0,
        ).fit(X, y)  # fmt: skip
        return fairtrain.audit(model, *UNSEEN, methods=["nn"]).reversals["debt"]

    assert reversals() < 0.03 and reversals(reversal_weight=0) > 0.2


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (nn.Linear(3, 1), "must make a module"),
        (lambda: nn.Linear(3, 1), "fails on .* takes 0 positional"),
        (lambda i, o: nn.Linear(3, o), "fails on .* cannot be multiplied"),
        (lambda i, o: nn.Linear(i, 2), r"gave \[3, 2\]"),
        (lambda i, o: nn.LSTM(i, o), "gave tuple"),
        (lambda i, o: nn.Sequential(nn.Linear(i, o), nn.Sigmoid()), "must return logits"),
        (lambda i, o: None, "not an nn.Module"),
        ("resnet", "no network 'resnet'"),
    ],
)
def test_a_factory_that_cannot_work_is_refused_by_cause(network, message):
    data = fairtrain.FairDataModule(*loans(200), **LOANS)
    with pytest.raises(FairtrainError, match=message):
        fairtrain.FairModule(data, network=network)


@pytest.mark.parametrize(
    "change",
    [
        {"penalty": {"label_share": 0}},
        {"penalty": {"prior_rows": 0}},
        {"penalty": {"softness": 0.5}},
        {"penalty": {"harm_weight": 0}},
        {"penalty": {"resistance_weight": 0}},
        {"penalty": {"searched_rows": 96}},
        {"objective": fairtrain.Gap(level=0)},
    ],
    ids=str,
)
def test_the_regularisers_constants_reach_its_gradient(change):
    def gradient(**options):
        loss = fairtrain.NAWBLoss(*loans(400), **LOANS, searches=["nn"], warmup=1, **options)
        torch.manual_seed(0)
        network = nn.Linear(loss.n_inputs, 1)
        loss(network)
        return torch.autograd.grad(loss(network), network.weight)[0]

    usual = gradient()
    assert (gradient(**change) - usual).norm() > 0.001 * usual.norm()
