"""Bagging and the bootstrap extend, refit, and take tables with missing cells."""

import gap_oracle
import numpy as np
import pytest
from examples import blanked, largest_gap, learn, lopsided, pair, rank, sprinkler
from oracle import all_dags

import pyro_bnstruct as bns


@pytest.mark.parametrize(
    ("fewer", "more", "draws"),
    [
        (bns.Bagged(resamples=4), bns.Bagged(resamples=6), 2 * 256),
        (bns.Bagged(resamples=4), bns.Bagged(resamples=8), None),
        (bns.Bootstrap(replicates=10), bns.Bootstrap(replicates=15), 5),
    ],
)
def test_an_extended_result_equals_one_that_had_all_its_resamples(fewer, more, draws):
    frame = lopsided(80)[0]
    extended = bns.extend(learn(frame, method=fewer), draws=draws, progress=False)
    whole = learn(frame, method=more)
    assert extended.dags == whole.dags and str(extended) == str(whole)
    assert extended.settings.method == more and np.allclose(extended.scores, whole.scores)


def test_more_halves_reach_a_precision_and_clear_the_doubt_about_too_few():
    with pytest.warns(bns.ConvergenceWarning, match="too few"):
        few = learn(lopsided(80)[0], method=bns.Bagged(resamples=3))
    finer = bns.extend(few, precision=0.07, progress=False)
    assert few.diagnostics.se.max(axis=None) > 0.07 >= finer.diagnostics.se.max(axis=None)
    assert finer.converged
    with pytest.raises(ValueError, match="no sweeps to limit"):
        bns.extend(few, max_sweeps=10)


def test_refitting_a_bagged_posterior_gives_the_one_bit_of_a_direction():
    """Without `shifts=False`, a shift of Y would explain one outcome in a hundred either way."""
    posterior = learn(pair(1000), method=bns.Bagged(resamples=4), score="bdeu", shifts=False)
    gains = rank(posterior, 200, candidates=[{"X": 1}, {}], criterion="refit", simulations=8)
    assert gains["gain"].tolist() == pytest.approx([np.log(2), 0], abs=0.02)


def test_the_bootstrap_has_no_posterior_to_refit():
    with pytest.raises(ValueError, match="frequencies are none"):
        rank(learn(pair(50), method=bns.Bootstrap(replicates=10)), 10, criterion="refit")


def test_search_with_gaps_finds_the_graph_that_is_likeliest_over_all_completions():
    frame, targets = lopsided(60, seed=1)
    frame = frame[["A", "B", "C"]].astype(float)
    frame.iloc[[0, 4, 9], 0] = frame.iloc[[0, 7], 1] = np.nan
    probs = gap_oracle.Completions(frame, targets).probs.sum(0)
    found = bns.search(frame, targets=targets, score="bdeu", shifts=False, seed=0, progress=False)
    (place,) = np.flatnonzero((all_dags(3) == found.matrix(list(frame))).all((1, 2)))
    assert probs[place] == pytest.approx(probs.max()) and found.edges


@pytest.mark.parametrize("score", ["mixed", "bic"])
def test_the_bootstrap_with_gaps_finds_the_links_that_the_complete_rows_show(score):
    whole, method = sprinkler(1500), bns.Bootstrap(replicates=20)
    probs = [
        learn(f, method=method, score=score).edge_probs() for f in (blanked(whole, 0.2), whole)
    ]
    assert largest_gap(*(own + own.T for own in probs)) <= 0.3
