"""The consensus plot: what its heads claim, and whether it can be read."""

import itertools

import numpy as np
import pandas as pd
import pytest
from examples import SPRINKLER, learn, learn_bdeu, pair, sprinkler
from matplotlib import pyplot
from matplotlib.patches import FancyBboxPatch, Polygon
from matplotlib.path import Path

import pyro_bnstruct as bns
from pyro_bnstruct import plots
from pyro_bnstruct.plots import free_layout, links
from pyro_bnstruct.plots.drawing import Stroke, box_widths, draw_graph


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def texts(ax):
    return [text.get_text() for text in ax.texts]


def boxes(ax):
    """Each node's box on the screen."""
    ax.figure.canvas.draw()
    found = [p.get_window_extent() for p in ax.patches if isinstance(p, FancyBboxPatch)]
    return {
        text.get_text(): box
        for text, box in itertools.product(ax.texts, found)
        if box.contains(*ax.transData.transform(text.get_position()))
    }


def heads(ax):
    """The node that each arrowhead touches, with whether the head is filled."""
    named = boxes(ax)
    return sorted(
        (name, head.get_facecolor() == head.get_edgecolor())
        for head in ax.patches
        for name, box in named.items()
        if isinstance(head, Polygon)
        and box.padded(1).contains(*ax.transData.transform(head.get_xy()[0]))
    )


def lines_through_boxes(ax):
    inner = [box.padded(-1) for box in boxes(ax).values()]
    lines = [Path(ax.transData.transform(line.get_xydata())) for line in ax.lines]
    return sum(line.intersects_bbox(box, filled=False) for line in lines for box in inner)


@pytest.mark.parametrize(
    ("direction", "expected"),
    [(0.55, []), (0.88, []), (0.92, [("Y", False)]), (0.08, [("X", False)])],
)
def test_only_a_sure_direction_has_a_head(direction, expected):
    # The prior's odds of X -> Y against Y -> X are exp(2 * strength * (belief - 0.5)).
    belief = 0.5 + np.log(direction / (1 - direction)) / 10
    beliefs = pd.DataFrame([[0, belief], [0.5, 0]], list("XY"), list("XY"))
    found = learn_bdeu(pair(), prior=bns.EdgePrior(beliefs, strength=5), method="exact")
    assert found.prob(present=[("X", "Y")]) == pytest.approx(direction, abs=1e-3)
    ax = plots.consensus(found)
    assert len(ax.lines) == 1 and heads(ax) == expected


def test_a_collider_that_the_posterior_doubts_has_no_heads():
    found = learn_bdeu(sprinkler(60)[["S", "R", "W"]], method="exact")
    assert {("S", "W"), ("R", "W")} <= set(found.equivalence_class().directed)
    assert found.directions()["direction"].max() < 0.9
    assert heads(plots.consensus(found)) == []


def test_heads_are_filled_where_more_than_observation_tells_the_direction():
    found = learn_bdeu(sprinkler(), forbidden=[("W", "R")], method="exact")
    assert heads(plots.consensus(found)) == [("W", False), ("W", True)]


def test_an_unsure_link_is_dashed_and_shows_its_probability():
    beliefs = pd.DataFrame(0.5, list("XY"), list("XY"))
    found = learn_bdeu(pair(8), prior=bns.EdgePrior(beliefs), method="exact")
    presence = found.edges()["presence"][0]
    assert 0.5 < presence < 0.9
    ax = plots.consensus(found)
    assert f"{presence:.2f}" in texts(ax) and ax.lines[0].get_linestyle() == "--"
    assert len(plots.consensus(found, 0.9).lines) == 0


@pytest.mark.parametrize(("forbidden", "expected"), [([], []), ([("Y", "X")], [("Y", True)])])
def test_an_unsure_link_gets_a_head_only_from_a_constraint(forbidden, expected):
    beliefs = pd.DataFrame([[0, 0.65], [0, 0]], list("XY"), list("XY"))
    prior = bns.EdgePrior(beliefs, strength=5)
    found = learn_bdeu(pair(8), prior=prior, forbidden=forbidden, method="exact")
    assert len(found.edges().query("0.5 < presence < 0.9 < direction")) == 1
    assert heads(plots.consensus(found)) == expected


def test_a_run_that_did_not_converge_is_marked():
    with pytest.warns(bns.ConvergenceWarning):
        short = learn_bdeu(sprinkler(50), method=bns.Bagged(resamples=2))
    for found in (short, learn_bdeu(sprinkler(50), method="exact")):
        for ax in (
            plots.consensus(found),
            plots.comparison(found, SPRINKLER),
            plots.intervention(found, {"S": 1}),
            plots.edge_heatmap(found),
        ):
            assert ("Not converged" in " ".join([*texts(ax), ax.get_title()])) == (found is short)


def test_focus_keeps_a_neighbourhood():
    frame = sprinkler().assign(N=np.random.default_rng(1).integers(2, size=5000))
    found = learn_bdeu(frame, method="exact")
    near = plots.consensus(found, focus="W")
    assert set(boxes(near)) == set("SRW") and len(near.lines) == 2
    assert "The neighbourhood holds 3 of 5 variables." in texts(near)
    assert set(boxes(plots.consensus(found, focus="W", steps=2))) == set("CSRW")
    assert set(boxes(plots.consensus(found, focus="N"))) == {"N"}
    with pytest.raises(ValueError, match="Unknown variable 'wet' in focus"):
        plots.consensus(found, focus="wet")
    with pytest.raises(ValueError, match="steps must be"):
        plots.consensus(found, focus="W", steps=0)


@pytest.mark.parametrize(("count", "density", "sweeps"), [(15, 0.4, 10), (30, 0.13, 1)])
def test_nothing_collides_among_long_names(count, density, sweeps, monkeypatch):
    """Few sweeps leave flaws for the detours and the placing of the numbers to mend."""
    monkeypatch.setattr(free_layout, "_SWEEPS", sweeps)
    rng = np.random.default_rng(0)
    labels = {(name := f"{'Wm' * rng.integers(1, 12)}{i}"): name for i in range(count)}
    pairs = [link for link in itertools.combinations(labels, 2) if rng.random() < density]
    strokes = {
        link: Stroke(arrow=i % 3 == 0, text="0.75" * (i % 2)) for i, link in enumerate(pairs)
    }
    layout = free_layout.free_layout(box_widths(labels), pairs, pairs[::3])
    ax = draw_graph(layout, labels, strokes, None, warning="A warning", caption="A caption")

    named, extents = boxes(ax), {text: text.get_window_extent() for text in ax.texts}
    assert named.keys() == labels.keys() and len(ax.lines) == len(pairs)
    assert texts(ax).count("0.75") > 0.8 * (len(pairs) // 2)
    free = [extent for text, extent in extents.items() if text.get_text() not in labels]
    assert not any(a.overlaps(b) for a, b in itertools.combinations([*named.values(), *free], 2))
    assert all(e.width < named.get(t.get_text(), ax.bbox).width for t, e in extents.items())
    assert any(len(route) > 2 for route in layout.routes.values())
    assert lines_through_boxes(ax) == 0


def test_a_planar_graph_is_untangled():
    grid = [(f"{i}{j}", f"{i + a}{j + 1 - a}") for i in range(3) for j in range(3) for a in (0, 1)]
    widths = dict.fromkeys(sorted({node for link in grid for node in link}), 1.5)
    routes = map(Path, free_layout.free_layout(widths, grid, ()).routes.values())
    assert not any(a.intersects_path(b, False) for a, b in itertools.combinations(routes, 2))


def test_many_links_are_drawn_in_layers_under_the_same_rule(monkeypatch):
    monkeypatch.setattr(links, "_MOST_ANNEALED_LINKS", 3)
    ax = plots.consensus(learn(sprinkler(), required=[("S", "W")], score="bdeu", method="exact"))
    assert heads(ax) == [("W", False), ("W", True)] and lines_through_boxes(ax) == 0
    assert len({round(box.y0) for box in boxes(ax).values()}) < 4
