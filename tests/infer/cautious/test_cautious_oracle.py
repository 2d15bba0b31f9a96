"""Both stages meet brute-force answers on four variables, and wrong answers fail."""

from dataclasses import replace

import cautious_oracle
import gap_oracle
import numpy as np
import pytest
import torch
from examples import largest_gap, learn_bdeu, lopsided
from oracle import Tables, all_dags, fit_p_value, graph_counts
from scipy.special import softmax

import pyro_bnstruct as bns
from pyro_bnstruct.data.dataset import Dataset
from pyro_bnstruct.infer.cautious import orders
from pyro_bnstruct.infer.cautious.capped import CappedPosterior
from pyro_bnstruct.infer.cautious.given_orders import GivenOrders
from pyro_bnstruct.infer.cautious.links import Links
from pyro_bnstruct.infer.cautious.weighing import Weighing
from pyro_bnstruct.infer.exact.sums import SubsetSums
from pyro_bnstruct.infer.mcmc.generator import Generator
from pyro_bnstruct.infer.mcmc.orders import parents
from pyro_bnstruct.infer.settings import Settings
from pyro_bnstruct.space.problem import Problem

GRAPHS = all_dags(4)
# Four standard errors of the edge probabilities that exact inference estimates.
EXACT_TOLERANCE = 0.014
TIERED = [("B", "A"), ("C", "A"), ("D", "A")]
CONSTRAINTS = [{}, {"required": [("D", "B")], "forbidden": [("A", "C")]}, {"forbidden": TIERED}]


def observed(rows=400):
    """A is rare, so that its share differs from the others'."""
    frame, _ = lopsided(rows, seed=1)
    return frame[(frame["A"] == 0) | (frame.index % 5 == 0)]


def cautious(frame, **options):
    return learn_bdeu(frame, directions="cautious", **options)


def real_weights(tables, **constraints):
    return tables.graph_scores() + tables.log_priors(**constraints)


def edges(probs):
    return np.tensordot(probs, GRAPHS, 1)


def counts(posterior, every=1):
    graphs = torch.arange(0, len(posterior.draws), every)
    return graph_counts(posterior.draws.adjacency(graphs).numpy())


def capped_edges(posterior):
    """The edge probabilities of the capped posterior, by the package's exact sums."""
    table = CappedPosterior(posterior.settings.problem(posterior.dataset)).table(0)
    return table.edge_sums(SubsetSums(table).row_probs()).numpy()


def test_exact_inference_meets_the_sum_over_graphs_and_orders():
    tables, posterior = Tables(observed()), cautious(observed(), method="exact")
    first, real = posterior.result.of_method.edge_probs().numpy(), real_weights(tables)
    assert largest_gap(first, tables.edge_probs()) < 1e-9
    capped, doubled = (
        cautious_oracle.from_observation(tables, rows * cautious_oracle.TRUSTED_ROWS)
        for rows in (1, 2)
    )
    assert largest_gap(capped_edges(posterior), edges(softmax(capped))) < 1e-9
    right = cautious_oracle.second_stage(capped, real)
    assert largest_gap(posterior.edge_probs(), edges(right)) < EXACT_TOLERANCE
    assert fit_p_value(counts(posterior), right) > 1e-3
    for control in (cautious_oracle.second_stage(doubled, real), tables.posterior()):
        assert fit_p_value(counts(posterior), control) < 1e-6


@pytest.mark.parametrize("constraints", CONSTRAINTS)
def test_experiments_and_constraints_meet_it_too(constraints, monkeypatch):
    monkeypatch.setattr("pyro_bnstruct.infer.cautious.links._LIKELY_SET", 0)
    frame, targets = lopsided(90)
    tables = Tables(frame, targets)
    real, tiers = (
        real_weights(tables, **constraints),
        [0, *[constraints.get("forbidden") is TIERED] * 3],
    )
    capped, wrong = (cautious_oracle.in_general(tables, **constraints, leaning=on) for on in (1, 0))
    posterior = cautious(frame, targets=targets, method="exact", **constraints)
    found = capped_edges(posterior)
    assert largest_gap(found, edges(cautious_oracle.restricted(capped, real))) < 1e-9
    assert largest_gap(found, edges(cautious_oracle.restricted(wrong, real))) > 1e-5
    right = cautious_oracle.second_stage(capped, real, tiers)
    assert largest_gap(posterior.edge_probs(), edges(right)) < EXACT_TOLERANCE
    assert fit_p_value(counts(posterior), right) > 1e-3


def test_a_graphs_orders_are_equally_likely(monkeypatch):
    """The graph is 0 -> 1 -> 2 beside a lone node 3, which has four places."""
    parents, ranks = torch.tensor([[4], [0], [1], [4]]).expand(8000, -1, -1), torch.zeros(4)

    def places_of_the_lone_node():
        places = orders.random_places(parents, ranks, Generator(0, 0, ranks.device))
        assert (places[:, :3].diff() > 0).all()
        return np.bincount(places[:, 3], minlength=4)

    assert fit_p_value(places_of_the_lone_node(), np.full(4, 0.25)) > 1e-3
    monkeypatch.setattr(orders, "_SWEEPS", 0)
    assert fit_p_value(places_of_the_lone_node(), np.full(4, 0.25)) < 1e-6


@pytest.mark.parametrize("constraints", CONSTRAINTS[:2])
def test_the_sampler_meets_it(constraints, loops):
    tables, posterior = Tables(observed()), cautious(observed(), device=loops, **constraints)
    capped = cautious_oracle.in_general(tables, **constraints)
    real = real_weights(tables, **constraints)
    assert posterior.converged and not posterior.result.of_method.records[0].exact
    first = posterior.result.of_method.edge_probs().numpy()
    assert largest_gap(first, edges(cautious_oracle.restricted(capped, real))) < 0.04
    found = posterior.edge_probs()
    assert largest_gap(found, edges(cautious_oracle.second_stage(capped, real))) < 0.04
    assert largest_gap(found, edges(cautious_oracle.second_stage(0 * capped, real))) > 0.08


def problem_of(frame, **options):
    data = Dataset.from_frame(frame)
    return Settings.checked(data, score="bdeu", **options).problem(data)


@pytest.mark.parametrize("constraints", CONSTRAINTS)
@pytest.mark.parametrize("way", ["whole table", "set scores", "parent sets"])
def test_the_links_of_a_small_table_are_the_textbook_ones(way, constraints, monkeypatch):
    """Its neighbourhoods hold every variable."""
    monkeypatch.setattr(
        "pyro_bnstruct.infer.cautious.links.WHOLE_TABLE", 4 * (way == "whole table")
    )
    for name in ("_NEIGHBOURHOOD", "_FEWEST_MEMBERS"):
        monkeypatch.setattr(f"pyro_bnstruct.infer.cautious.links.{name}", 4)
    monkeypatch.setattr(Problem, "ties", way == "set scores")
    found = Links.of(problem_of(observed(), **constraints)).probs.numpy()
    assert largest_gap(found, Tables(observed()).edge_probs(**constraints)) < 1e-9


@pytest.mark.parametrize("listed", ["no parents", "one parent", "one candidate"])
def test_gibbs_steps_reach_the_parent_sets_that_are_not_listed(listed, monkeypatch):
    """Two parents matter only together here, so single steps need many sweeps."""
    monkeypatch.setattr("pyro_bnstruct.infer.cautious.given_orders._DRIFT_ERRORS", 0)
    frame = lopsided(60)[0]
    problem, order = problem_of(frame, effort=6), np.array([2, 0, 3, 1])
    space = problem.constraints
    if listed == "one candidate":
        space = replace(space, allowed=np.roll(np.eye(4, dtype=bool), 1, 1))
    else:
        space = replace(space, limits=np.full(4, int(listed == "one parent")))
    second = GivenOrders(problem.table(space, 0), space, Weighing(problem), 1e-6)
    weights = Tables(frame).posterior() * ~(GRAPHS & (order[:, None] > order)).any((1, 2))
    right, places = edges(weights / weights.sum()), torch.tensor(order).expand(10_000, -1)
    drawn, hurried = (second.drawn(places, 1, 0, hurried=own) for own in (False, True))
    assert largest_gap(drawn.draws.edge_probs().numpy(), right) < 0.02
    assert largest_gap(hurried.draws.edge_probs().numpy(), right) > 0.2
    scores = problem.local(drawn.draws.children, drawn.draws.parents)
    torch.testing.assert_close(drawn.scores, scores[drawn.draws.set_indices()].sum(1))


@pytest.mark.parametrize("light", [1, 0], ids=["own tables", "the chains' tables"])
def test_with_missing_cells_the_parents_are_drawn_under_the_completions(light, monkeypatch):
    """The orders are the posterior's own, since their weights use provisional cells."""
    monkeypatch.setattr("pyro_bnstruct.infer.cautious.heavy_gaps._LIGHT_GAPS", light)
    frame = lopsided(24, seed=3)[0][["A", "B", "C"]].astype(float)
    frame.iloc[[0, 4, 9, 11], 0] = frame.iloc[[0, 2], 1] = frame.iloc[[5], 2] = np.nan
    posterior = cautious(frame, method=bns.HeatedMCMC(precision=0.005))
    joint, graphs = gap_oracle.Completions(frame).probs, all_dags(3)
    provisional = Tables(posterior.settings.problem(posterior.dataset).data.to_frame().astype(int))
    drawn, times = posterior.result.places.unique(dim=0, return_counts=True)

    def expected(weights):
        total = 0
        for places, share in zip(drawn.numpy(), times.numpy() / len(posterior.draws), strict=True):
            fitting = weights * ~(graphs & (places[:, None] > places)).any((1, 2))
            # A table of its own follows the order, and one from the chains does not.
            by_table = 1 / fitting.sum() if light else weights.sum(1) / fitting.sum(1)
            total += share * (fitting.T * by_table).sum(1)
        return np.tensordot(total, graphs, 1)

    assert largest_gap(posterior.edge_probs(), expected(joint)) < 0.025
    assert largest_gap(posterior.edge_probs(), expected(provisional.posterior()[None])) > 0.05


def test_the_compiled_draw_of_parents_equals_its_twin_where_weights_span_many_bands():
    data = Dataset.from_frame(bns.datasets.sachs().simulate(5000, seed=0))
    problem = Settings.checked(data, max_parents=3).problem(data)
    table = problem.table(problem.constraints, 0)
    generator = torch.Generator().manual_seed(0)
    places = torch.rand(300, 11, generator=generator).argsort(1)
    noise = torch.rand(300, 11, generator=generator, dtype=torch.float64)
    rows, totals = parents.draw_parents(table, places, noise)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parents.compiled, "loops", None)
        twin_rows, twin_totals = parents.draw_parents(table, places, noise)
    assert table.log_weights[table.rows(0)].std() > 300 and torch.equal(rows, twin_rows)
    torch.testing.assert_close(totals, twin_totals)
