"""Pictures of graphs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..checks import node_index
from ..graph.comparison import compare
from ..graph.dag import DAG, Edge, require_dag
from ..posterior.posterior import GraphPosterior
from ..variables.actions import Scale, Shift
from .canvas import BLUE, GREY, NOT_CONVERGED, ORANGE, VERMILION
from .drawing import Stroke, box_widths, draw_graph
from .layout import layered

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
    return _draw_in_layers(require_dag(dag), dict.fromkeys(dag.edges, Stroke()), ax)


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
    dag = DAG(truth.nodes, found.correct + found.missing)
    return _draw_in_layers(dag, strokes, ax, warning=_warning_of(estimate))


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
    marked = {name: f"do({name} = {value})" for name, value in do.items()}
    return _draw_in_layers(dag, strokes, ax, marked, _warning_of(estimate))


def _draw_in_layers(
    dag: DAG,
    strokes: Mapping[Edge, Stroke],
    ax: Axes | None,
    marked: Mapping[str, str] | None = None,
    warning: str = "",
) -> Axes:
    """Lay out `dag`, and draw the edges of `strokes`, which may hold further ones than it has.

    The nodes in `marked` are highlighted, and take the labels that it gives them.
    """
    labels = {node: node for node in dag.nodes} | dict(marked or {})
    layout = layered(dag, box_widths(labels), [edge for edge in strokes if edge not in dag.edges])
    kinds = {stroke.kind: stroke for stroke in strokes.values() if stroke.kind}
    legend = [kinds[kind] for kind in sorted(kinds)]
    return draw_graph(
        layout, labels, strokes, ax, marked=marked or (), legend=legend, warning=warning
    )


def _warning_of(estimate: GraphPosterior | DAG) -> str:
    return NOT_CONVERGED if isinstance(estimate, GraphPosterior) and not estimate.converged else ""


def _dag_of(estimate: GraphPosterior | DAG) -> DAG:
    return estimate.consensus() if isinstance(estimate, GraphPosterior) else require_dag(estimate)
