"""What a user sees of a posterior and of its check."""

import base64
import io
import re

import numpy as np
import pandas as pd
from examples import in_order, learn, river
from matplotlib import pyplot


def linked(columns):
    noise = np.random.default_rng(0).normal(size=(columns, 400))
    return pd.DataFrame(noise).ewm(alpha=0.4).mean().T.add_prefix("x")


def test_a_posterior_opens_with_its_verdict_its_links_and_what_to_do_next():
    posterior = in_order(linked(45))
    text, links = repr(posterior), posterior.directions()
    lines = text.splitlines()
    assert lines[0].endswith("Converged.") and "..." not in text
    assert [line.split()[:2] for line in lines[4:34]] == links.iloc[:30, :2].to_numpy().tolist()
    assert f"has {len(links) - 30} more" in lines[34] and lines[36] == "Next:"
    assert "'x5' and 39 more" in text and "focus=" in posterior._repr_html_()


def test_a_notebook_shows_the_graph_and_leaves_no_figure_open():
    pyplot.close("all")
    for posterior in (learn(linked(4)), learn(river(100), time="day", lags=1)):
        source = re.search("base64,(.*?)'", posterior._repr_html_())[1]
        assert pyplot.imread(io.BytesIO(base64.b64decode(source))).std() > 0
    assert not pyplot.get_fignums()


def test_a_check_prints_each_problem_in_full():
    table = learn(linked(3), forbidden=[("x1", "x2"), ("x2", "x1")]).check()
    problems = [text for text in table["problem"] if text]
    assert max(map(len, problems)) > pd.get_option("display.max_colwidth")
    for shown in (repr(table), repr(table[["gain", "problem"]]), table._repr_html_()):
        assert all(text in shown for text in problems)
