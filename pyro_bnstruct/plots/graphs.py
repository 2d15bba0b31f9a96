"""Pictures of graphs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..checks import node_index
from ..graph.comparison import compare
from ..graph.dag import DAG, require_dag
from ..posterior.directions import OBSERVATION
from ..posterior.posterior import GraphPosterior
from ..variables.actions import Scale, Shift
from .canvas import BLUE, GREY, ORANGE, VERMILION
from .drawing import Stroke, draw_graph

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def graph(dag: DAG, *, ax: Axes | None = None) -> Axes:
    """Draw a DAG in layers, with parents above their children.

    Args:
        dag: the graph to draw.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> ax = bns.plots.graph(bns.datasets.asia().dag)
    """
    return draw_graph(require_dag(dag), dict.fromkeys(dag.edges, Stroke()), ax)


def consensus(posterior: GraphPosterior, threshold: float = 0.5, *, ax: Axes | None = None) -> Axes:
    """Draw a posterior's consensus graph.

    An edge's width shows the probability of its presence, which is also printed where it is below
    0.995. An edge that the data cannot orient is dashed, without an arrowhead. One whose direction
    rests on observation alone is dash-dotted, and one that an experiment or a constraint orients is
    solid.

    Args:
        posterior: the result of `learn`.
        threshold: the probability of presence that an edge must exceed.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, method="exact", seed=0)
        >>> ax = bns.plots.consensus(posterior, threshold=0.8)
    """
    dag, probs = posterior.consensus(threshold), posterior.edge_probs()
    compelled, strokes = set(posterior.equivalence_class(dag).directed), {}
    table = posterior.directions(0)
    fixed = {
        frozenset(edge)
        for edge in table[table["basis"] != OBSERVATION][["parent", "child"]].to_numpy().tolist()
    }
    for u, v in dag.edges:
        presence, look = probs.loc[u, v] + probs.loc[v, u], Stroke("experiment or constraint")
        if (u, v) not in compelled:
            look = Stroke("not orientable", BLUE, "dashed", arrow=False)
        elif frozenset((u, v)) not in fixed:
            look = Stroke("observation alone", VERMILION, "dashdot")
        text = f"{presence:.2f}" if presence < 0.995 else ""
        strokes[u, v] = replace(look, width=0.3 + 1.6 * presence**2, text=text)
    return draw_graph(dag, strokes, ax)


def comparison(estimate: GraphPosterior | DAG, truth: DAG, *, ax: Axes | None = None) -> Axes:
    """Draw the correct, false, missing and reversed edges of an estimate.

    Args:
        estimate: a DAG, or a posterior, which stands for its consensus.
        truth: the known DAG over the same variables.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> truth = bns.DAG.from_modelstring("[A][B|A][C|B]")
        >>> ax = bns.plots.comparison(bns.DAG.from_modelstring("[A][B|A][C|A]"), truth)
    """
    found = compare(_dag_of(estimate), truth)
    looks = {
        "correct": (found.correct, GREY, "solid", 1.0),
        "false": (found.false, VERMILION, "dashed", 2.0),
        "missing": (found.missing, BLUE, "dotted", 2.0),
        "reversed": (found.reversed, ORANGE, "dashdot", 2.0),
    }
    strokes = {
        edge: Stroke(f"{kind} ({len(edges)})", color, dashes, width)
        for kind, (edges, color, dashes, width) in looks.items()
        for edge in edges
    }
    return draw_graph(DAG(truth.nodes, found.correct + found.missing), strokes, ax)


def intervention(
    estimate: GraphPosterior | DAG, do: Mapping[str, Any], *, ax: Axes | None = None
) -> Axes:
    """Draw a graph under an intervention, with the set variables marked and their parents cut off.

    Args:
        estimate: a DAG, or a posterior, which stands for its consensus.
        do: the intervention, as `{variable: value}`. A variable that is given a `Shift` or a
            `Scale` keeps its parents.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> ax = bns.plots.intervention(bns.datasets.asia().dag, {"lung": "yes"})
    """
    dag = _dag_of(estimate)
    for name in do:
        node_index(dag.nodes, name, "do")
    cut = Stroke("cut by the intervention", GREY, "dotted", arrow=False)
    strokes = {
        (u, v): cut if v in do and not isinstance(do[v], Shift | Scale) else Stroke()
        for u, v in dag.edges
    }
    return draw_graph(
        dag, strokes, ax, {name: f"do({name} = {value})" for name, value in do.items()}
    )


def _dag_of(estimate: GraphPosterior | DAG) -> DAG:
    return estimate.consensus() if isinstance(estimate, GraphPosterior) else require_dag(estimate)
