import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from examples import SPRINKLER
from hypothesis import given
from hypothesis import strategies as st
from oracle import all_dags

import pyro_bnstruct as bns
from pyro_bnstruct import DAG
from pyro_bnstruct.graph.equivalence import class_marks, split_by_conditions


@st.composite
def dags(draw):
    name = st.text(st.characters() | st.sampled_from("[]|:\\ "), max_size=4)
    nodes = draw(st.lists(name, min_size=1, max_size=6, unique=True))
    edges = [pair for pair in itertools.combinations(nodes, 2) if draw(st.booleans())]
    return DAG(draw(st.permutations(nodes)), edges)


@given(dags())
def test_every_conversion_comes_back_equal(dag):
    assert DAG.from_modelstring(dag.to_modelstring()) == dag
    assert DAG.from_networkx(dag.to_networkx()) == dag
    assert DAG.from_pgmpy(dag.to_pgmpy()) == dag
    assert DAG.from_adjacency(dag.to_adjacency()[::-1]) == dag


def test_a_dag_is_immutable_and_hashes_by_content():
    same = DAG.from_modelstring("[W|R:S][R|C][S|C][C]")
    assert {SPRINKLER, same} == {same} and same != DAG("CSRW")
    assert SPRINKLER.parents("W") == ("S", "R")
    assert SPRINKLER.to_adjacency().loc["C", "S"] == 1
    with pytest.raises(AttributeError):
        same.edges = ()


def test_a_dag_describes_itself():
    assert SPRINKLER.describe() == {
        "model": "[C][S|C][R|C][W|S:R]",
        "nodes": 4,
        "edges": 4,
        "mean Markov blanket": 2.5,
        "mean neighbourhood": 2.0,
        "mean branching": 1.0,
    }
    assert "[W|S:R]" in str(SPRINKLER) and "2.5" in SPRINKLER._repr_html_()


def test_names_stay_text_in_dot_and_html():
    dag = DAG(['a" -> "b', "<b>\\N&amp;"], [('a" -> "b', "<b>\\N&amp;")])
    assert r'"a\" -> \"b" -> "<b>\\N&amp;amp;";' in dag.to_dot()
    assert "<b>" not in dag._repr_html_()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DAG.from_modelstring("[A|B][B|A]"), "cycle: 'A' -> 'B' -> 'A'"),
        (lambda: DAG.from_modelstring("[A][A]"), "Duplicate"),
        (lambda: DAG.from_modelstring("[A|B]"), "Unknown variable 'B'"),
        (lambda: DAG.from_modelstring("[A][B"), "character 4"),
        (lambda: DAG.from_networkx(nx.Graph([("A", "B")])), "undirected"),
        (lambda: DAG.from_adjacency(pd.DataFrame({"A": [0.7]}, ["A"])), "only 0 and 1"),
        (lambda: bns.compare(SPRINKLER, DAG("CSR")), "lacks the variables 'W'"),
    ],
)
def test_a_bad_graph_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_comparison_sorts_the_edges():
    found = bns.compare(DAG.from_modelstring("[S][C|S][R|C][W|C:R]"), SPRINKLER)
    assert set(found.correct) == {("C", "R"), ("R", "W")}
    assert (found.false, found.missing) == ((("C", "W"),), (("S", "W"),))
    assert (found.reversed, found.shd) == ((("S", "C"),), 3)


@pytest.mark.parametrize("sets", [[""], ["", "A"], ["", "AB"], ["", "A", "BC"]])
@pytest.mark.parametrize("forbidden", [[], [(0, 1), (2, 3)]])
@pytest.mark.parametrize("limits", [(3, 3, 3, 3), (1, 1, 3, 2), (2, 0, 1, 3)])
def test_classes_equal_those_found_by_enumeration(sets, forbidden, limits):
    conditions = np.array([[name in targets for name in "ABCD"] for targets in sets])
    banned = np.zeros((4, 4), bool)
    for edge in forbidden:
        banned[edge] = True

    def signature(graph):
        linked, pairs = graph | graph.T, itertools.combinations(range(4), 2)
        colliders = [(graph[u] & graph[v] & ~linked[u, v]).tobytes() for u, v in pairs]
        cut = [graph & ~targets for targets in conditions]
        return *colliders, *((each | each.T).tobytes() for each in cut)

    classes = {}
    for graph in all_dags(4)[~(all_dags(4) & banned).any((1, 2))]:
        if (graph.sum(0) <= limits).all():
            classes.setdefault(signature(graph), []).append(graph)
    pinned = split_by_conditions(conditions) | banned.T
    for members in classes.values():
        for graph in members:
            assert (class_marks(graph, pinned, np.array(limits)) == np.any(members, 0)).all()
