import itertools

import numpy as np
import pandas as pd
import pytest
from examples import SPRINKLER, gaussian_chain, learn, pair, rank, river, sprinkler
from matplotlib import pyplot

import pyro_bnstruct as bns
from pyro_bnstruct import plots

ODD = r"$\bad{$ <b>"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def odd():
    method = bns.HeatedMCMC(temperatures=3, heating=1, moves={"edge": 1, "block": 1})
    return learn(pair().rename(columns={"X": ODD}), method=method)


def texts(ax):
    ax.figure.canvas.draw()
    legend = ax.get_legend().get_texts() if ax.get_legend() else []
    labels = [*ax.texts, *ax.get_yticklabels(), ax.xaxis.label, *legend]
    return [label.get_text() for label in labels]


@pytest.mark.parametrize(
    "draw",
    [
        plots.consensus,
        plots.edge_heatmap,
        lambda p, ax: plots.graph(p.consensus(), ax=ax),
        lambda p, ax: plots.comparison(p, bns.DAG(p.nodes), ax=ax),
        lambda p, ax: plots.intervention(p, {ODD: 1}, ax=ax),
        lambda p, ax: plots.effect(p.effect(ODD, do={"Y": 1}), ax=ax),
        lambda p, ax: plots.effects_by_group(p.effect(ODD, do={"Y": 1}, by="Y"), ax=ax),
        lambda p, ax: plots.ranking(rank(p, 5), ax=ax),
    ],
)
def test_names_stay_text_on_the_given_axes(odd, draw):
    ax = pyplot.subplots()[1]
    assert draw(odd, ax=ax) is ax
    assert any(ODD in text for text in texts(ax))


def test_diagnostic_charts_show_the_diagnostics(odd):
    record = odd.diagnostics
    traces = [line.get_ydata() for line in plots.score_traces(odd).lines]
    assert np.array_equal(traces, record.score_trace().T)
    assert [bar.get_height() for bar in plots.swap_rates(odd).patches] == record.swap_rates.tolist()
    rates = {line.get_label(): list(line.get_ydata()) for line in plots.acceptance_rates(odd).lines}
    assert rates == record.acceptance.to_dict("list")
    assert np.array_equal(plots.edge_heatmap(odd).images[0].get_array(), odd.edge_probs())


def test_effects_by_group_are_drawn_at_their_figures():
    table = learn(sprinkler(500), tiers=[["C"], ["S", "R"], ["W"]]).effect(
        "W", do={"S": 1}, versus={"S": 0}, by="R"
    )
    ax = plots.effects_by_group(table)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0", "1", "1 - 0"]
    drawn = [segment[:, 0] for lines in ax.collections for segment in lines.get_segments()]
    assert np.allclose(drawn, table[["lower", "upper"]])


def test_the_legends_tell_the_kinds_of_edge_apart():
    assert {"observation alone", "direction open"} <= set(
        texts(plots.consensus(learn(sprinkler())))
    )
    guess = bns.DAG.from_modelstring("[S][C|S][R|C][W|C:R]")
    kinds = {"correct (2)", "false (1)", "missing (1)", "reversed (1)"}
    assert kinds <= set(texts(plots.comparison(guess, SPRINKLER)))


def test_causes_stand_above_effects_and_no_names_overlap_at_37_nodes():
    rng, nodes = np.random.default_rng(0), [f"VARIABLE{i}" for i in range(37)]
    dag = bns.DAG(nodes, [e for e in itertools.combinations(nodes, 2) if rng.random() < 0.07])
    ax = plots.graph(dag)
    ax.figure.canvas.draw()
    boxes = {text.get_text(): text.get_window_extent() for text in ax.texts}
    assert all(boxes[parent].y0 > boxes[child].y1 for parent, child in dag.edges)
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes.values(), 2))


def test_the_pictures_of_explanations_show_their_tables():
    frame = gaussian_chain(300).iloc[:, :3].set_axis(names := ["$a$", "b", "c"], axis=1)
    posterior = learn(frame, tiers=names)
    parts = posterior.mediation("c", do={"$a$": bns.Shift(1)}, through="b", seed=0)
    ax = bns.plots.mediation(parts)
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(parts["mean"].tolist())
    shares = posterior.root_causes(frame.head(4), "c")
    ax = bns.plots.root_causes(shares)
    shown = [label.get_text() for label in ax.get_xticklabels()]
    assert np.allclose(ax.images[0].get_array(), shares[shown]) and "$a$" in shown
    assert not any(label.get_parse_math() for label in ax.get_xticklabels())


def test_the_pictures_of_a_series_show_its_lags_its_forecast_and_its_response():
    frame = pd.concat([river(100, seed).assign(site=site) for seed, site in enumerate("ab")])
    frame = frame.rename(columns={"rain": "$rain$"}).assign(wind=list("nsw" * 66 + "nn"))
    posterior = learn(frame, time="day", unit="site", method="exact")
    texts = {text.get_text() for text in bns.plots.dynamic_graph(posterior).texts}
    assert {"$rain$[t-1]", "flow[t-1]", "flow"} <= texts

    mean, seen = bns.plots.forecast(posterior, "flow", 3, unit="b").lines
    own = frame[frame["site"] == "b"]
    assert mean.get_xdata().tolist() == [100, 101, 102]
    assert seen.get_ydata().tolist() == own["flow"].tail(24).tolist()
    expected = posterior.forecast(3, history=own, seed=0)["mean"].xs("flow", level="variable")
    assert mean.get_ydata().tolist() == expected.tolist()
    seen = bns.plots.forecast(posterior, "wind=s", 2, unit="a").lines[1]
    assert seen.get_ydata()[-3:].tolist() == [1, 0, 0]
    with pytest.raises(ValueError, match="Unknown unit None"):
        bns.plots.forecast(posterior, "flow", 3)

    table = posterior.effect("flow", do={"$rain$": bns.Shift(1)}, horizon=range(3), seed=0)
    ax = bns.plots.effects_by_horizon(table)
    assert ax.lines[1].get_ydata().tolist() == table["mean"].tolist()
    assert ax.get_ylabel() == "change in E[flow]"
