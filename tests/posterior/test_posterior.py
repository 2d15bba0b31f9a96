import copy
import itertools
import pickle

import numpy as np
import pytest
from examples import SPRINKLER, largest_gap, learn, learn_bdeu, lopsided, pair, sprinkler
from oracle import Tables, all_dags

import pyro_bnstruct as bns
from pyro_bnstruct.graph.draws import GraphDraws
from pyro_bnstruct.posterior.structure import consensus
from pyro_bnstruct.space.constraints import Constraints


def test_structural_summaries_equal_enumeration():
    frame, targets = lopsided()
    found = learn_bdeu(frame, targets=targets, method=bns.Exact(draws=40_000))
    graphs, weights = all_dags(4), Tables(frame, targets).posterior()
    edges, transposed = graphs.astype(int), graphs.transpose(0, 2, 1).astype(int)
    paths = edges + edges @ edges + edges @ edges @ edges > 0
    blankets = (edges + transposed + edges @ transposed > 0) & ~np.eye(4, dtype=bool)
    assert largest_gap(found.ancestor_probs(), np.tensordot(weights, paths, 1)) < 0.01
    assert largest_gap(found.markov_blanket_probs(), np.tensordot(weights, blankets, 1)) < 0.01
    for (u, v), (x, y) in itertools.permutations(itertools.permutations(range(4), 2), 2):
        first, second = ("ABCD"[u], "ABCD"[v]), ("ABCD"[x], "ABCD"[y])
        both, one = (weights @ (graphs[:, u, v] & (graphs[:, x, y] == has)) for has in (1, 0))
        assert found.prob(present=[first, second]) == pytest.approx(both, abs=0.01)
        assert found.prob(present=[first], absent=[second]) == pytest.approx(one, abs=0.01)
    assert found.prob() == 1 and found.prob([("A", "B")], [("A", "B")]) == 0
    top = found.top_dags(3)
    assert top["probability"].tolist() == pytest.approx(np.sort(weights)[:-4:-1], abs=0.01)
    truth = bns.DAG.from_modelstring("[A][B|A][C|A:B][D|B:C]")
    differs = graphs != truth.matrix(list("ABCD"))
    distances = (differs | differs.transpose(0, 2, 1)).sum((1, 2)) / 2
    assert found.compare(truth).expected_shd == pytest.approx(weights @ distances)


def test_presence_and_direction_are_reported_apart():
    found = learn(pair().assign(Z=np.random.default_rng(5).integers(2, size=2000)))
    (edge,) = found.edges(0.5).itertuples()
    assert {edge.parent, edge.child} == {"X", "Y"} and edge.presence > 0.99
    assert edge.direction == pytest.approx(0.5, abs=0.04)


def test_sprinkler_edges_are_compelled_only_at_the_collider():
    found = learn(sprinkler())
    kind = found.equivalence_class()
    assert set(kind.directed) == {("S", "W"), ("R", "W")}
    assert set(kind.undirected) == {("C", "S"), ("C", "R")}
    assert kind.to_dot().count("dashed") == 2
    best = found.top_classes(1).iloc[0]
    assert best["equivalence_class"] == kind and best["probability"] > 0.9
    assert found.compare(SPRINKLER).class_shd == 0


def test_an_experiment_orients_the_edges_at_its_target():
    frame = sprinkler()
    found = learn(frame.assign(set=np.where(frame.index < 300, "C", "")), targets="set")
    assert found.equivalence_class().undirected == () and found.consensus() == SPRINKLER


def test_the_consensus_of_a_cycle_is_acyclic():
    cycle = [("A", "B"), ("B", "C"), ("C", "A")]
    dags = [bns.DAG("ABC", cycle[:i] + cycle[i + 1 :]) for i in range(3)]
    draws = GraphDraws.from_matrices([dag.matrix(list("ABC")) for dag in dags])
    found = consensus(draws.edge_probs().numpy(), draws, Constraints.from_names(list("ABC")), 0.5)
    assert any((found == dag.matrix(list("ABC"))).all() for dag in dags)


def test_the_draws_are_a_sequence_of_dags_that_average_to_the_edge_probabilities():
    found = learn(lopsided()[0], method=bns.Bootstrap(replicates=12))
    assert largest_gap(sum(dag.to_adjacency() for dag in found.dags) / 12, found.edge_probs()) == 0
    assert found.dags[-1] == found.dags[11] and len(found.dags[2:5]) == 3


def test_changing_a_result_leaves_the_posterior_alone(sachs_posterior):
    before = sachs_posterior.edge_probs().to_dict()
    probs = sachs_posterior.edge_probs()
    probs.iloc[:] = 7
    assert sachs_posterior.edge_probs().to_dict() == before


def test_a_posterior_can_be_copied_and_sent_to_a_worker(sachs_posterior):
    answer = sachs_posterior.query("Akt", do={"PKC": "LOW"}, seed=0)
    sachs_posterior.effect("Akt", do={"PKC": "LOW"}, versus={"PKC": "HIGH"}, state="LOW", seed=0)
    sachs_posterior.model()
    for twin in (copy.deepcopy(sachs_posterior), pickle.loads(pickle.dumps(sachs_posterior))):
        assert twin.edge_probs().equals(sachs_posterior.edge_probs())
        assert twin.query("Akt", do={"PKC": "LOW"}, seed=0).equals(answer)


def test_a_posterior_displays_with_names_as_text():
    found = learn(pair().rename(columns={"X": "<script>$x$"}))
    assert "<script>$x$" in repr(found) and "Converged" in repr(found)
    assert "<script>" not in found._repr_html_() and "&lt;script&gt;" in found._repr_html_()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_reads_the_draws(sachs_posterior):
    import arviz

    draws, probs = sachs_posterior.to_xarray(), sachs_posterior.edge_probs()
    links = [link.split(" -> ") for link in draws["link"].to_numpy()]
    means = draws["edge"].mean(["chain", "draw"]).to_numpy()
    assert means == pytest.approx([probs.loc[u, v] for u, v in links], abs=1e-5)
    textbook = learn(sachs_posterior.data, directions="textbook")
    draws = textbook.to_xarray()
    links = [link.split(" -> ") for link in draws["link"].to_numpy()]
    theirs = arviz.rhat(draws, method="split")["edge"].to_numpy()
    ours = [textbook.diagnostics.r_hat.loc[u, v] for u, v in links]
    assert ours == pytest.approx(theirs, abs=0.01)


def test_a_threshold_is_a_probability(sachs_posterior):
    assert (sachs_posterior.edges(1)["presence"] == 1).all()
    with pytest.raises(ValueError, match="threshold"):
        sachs_posterior.edges(95)
