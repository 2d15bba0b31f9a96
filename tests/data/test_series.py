"""Rows in time become a table with their earlier values."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from dependent_links import sure_links
from dependent_tables import unrelated
from dynamic_networks import Network
from examples import largest_gap, learn, river
from series import ours, tally

import pyro_bnstruct as bns

ROWS = 60
TIMES = {
    "days": pd.date_range("2020-01-01", periods=ROWS),
    "text": pd.date_range("2020-01-01", periods=ROWS).strftime("%Y-%m-%d"),
    "dates": pd.date_range("2020-01-01", periods=ROWS).date,
    "weeks": pd.date_range("2020-01-01", periods=ROWS, freq="W"),
    "working days": pd.bdate_range("2020-01-01", periods=ROWS),
    "months": pd.date_range("2020-01-01", periods=ROWS, freq="MS"),
    "months as text": pd.date_range("2020-01-01", periods=ROWS, freq="MS").strftime("%Y-%m"),
    "ends of quarters": pd.date_range("1960-01-01", periods=ROWS, freq="QE"),
    "years": pd.date_range("1900-01-01", periods=ROWS, freq="YS"),
    "days over summer time": pd.date_range("2021-03-01", periods=ROWS, tz="Europe/Berlin"),
    "hours over summer time": pd.date_range(
        "2021-10-30", periods=ROWS, freq="h", tz="Europe/Berlin"
    ),
    "periods": pd.period_range("2001Q1", periods=ROWS, freq="Q"),
    "durations": pd.to_timedelta(np.arange(ROWS) * 250, unit="ms"),
    "every fifth year": 1700 + 5 * np.arange(ROWS),
    "rounded months": (1949 + np.arange(ROWS) / 12).round(3),
}


def quick(frame, **options):
    return learn(frame, **{"time": "day", "method": "exact", "directions": "textbook", **options})


def earlier_rain(posterior):
    return posterior.data["rain[t-1]"].tolist()


@pytest.mark.parametrize("kind", TIMES)
def test_any_even_times_serve_in_any_order_and_no_lag_crosses_a_hole(kind, tmp_path):
    frame = river(ROWS).assign(day=TIMES[kind])
    posterior = quick(frame.iloc[:50].drop(20).sample(frac=1, random_state=0))
    assert earlier_rain(posterior) == frame["rain"].iloc[:49].drop([19, 20]).tolist()
    posterior.save(tmp_path / "series.bns")
    loaded = bns.load(tmp_path / "series.bns")
    assert loaded.data.equals(posterior.data)
    updated = bns.update(loaded, frame.iloc[50:], progress=False)
    assert earlier_rain(updated) == frame["rain"].iloc[:59].drop([19, 20]).tolist()
    assert len(bns.update(loaded, loaded.simulate(5, seed=0), progress=False).data) == 52


def test_the_index_serves_as_time_and_unit():
    frame = river(ROWS).assign(day=TIMES["days"])
    named, plain = frame.set_index("day"), frame.set_index("day").rename_axis(None)
    expected = earlier_rain(quick(frame))
    assert earlier_rain(quick(named)) == earlier_rain(quick(plain, time=plain.index)) == expected
    panel = frame.assign(site=np.arange(ROWS) // 20).set_index(["site", "day"])
    assert earlier_rain(quick(panel, unit="site")) == frame["rain"].drop([19, 39, 59]).tolist()


def with_day(row, day):
    frame = river(ROWS).assign(day=TIMES["days"], site="north")
    frame.loc[row, "day"] = day
    return frame


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (with_day(3, pd.Timestamp("2020-01-03")), {"unit": "site"}, "'north'.* is 2020-01-03 in"),
        (with_day(3, pd.Timestamp("2020-01-03")), {}, "2020-01-03 in both.*with `unit`"),
        (with_day(3, pd.Timestamp("2020-01-04 07:00")), {}, "unevenly spaced: from 2020-01-03 to"),
        (with_day(3, pd.NaT), {}, "'day' is missing in row 3"),
        (river(ROWS).assign(day=np.arange(ROWS) ** 2), {}, "unevenly spaced"),
        (river(ROWS).assign(day=np.cumsum([1, 2, 3] * 20)), {}, "unevenly spaced"),
        (river(ROWS).assign(day="Monday"), {}, "takes dates, periods or numbers"),
        (river(ROWS), {"lags": 30}, "lags=30 is more than the series can bear"),
        (river(ROWS), {"lags": 10**9}, "the limit is 1,000"),
        (river(ROWS), {"lags": 0}, "lags must be a whole number"),
        (river(ROWS), {"time": None, "lags": 2}, "`lags` needs `time`"),
        (river(ROWS), {"time": "dya"}, "Did you mean 'day'"),
        (river(ROWS).assign(n=2), {"weights": "n"}, "`weights` cannot repeat it"),
        (river(ROWS).assign(**{"rain[t-1]": 0.5}), {}, "needs the name 'rain\\[t-1\\]'"),
        (river(ROWS), {"required": [("flow", "rain[t-1]")]}, "points to an earlier value"),
    ],
)
def test_unusable_series_are_refused(frame, options, message):
    with pytest.raises(ValueError, match=message):
        quick(frame, **options)


def test_the_lagged_posterior_meets_a_brute_force_sum():
    rng, values = np.random.default_rng(0), np.zeros((40, 2), int)
    for t in range(1, 40):
        values[t, 0] = rng.random() < 0.3 + 0.3 * values[t - 1, 0]
        values[t, 1] = rng.random() < 0.2 + 0.4 * values[t - 1, 0] + 0.2 * values[t, 0]
    frame = pd.DataFrame(values, columns=["a", "b"]).assign(day=range(40))
    rows = [(*values[t], *values[t - 1]) for t in range(1, 40) if t not in (10, 11)]

    def bdeu(child, parents):
        prior, total = 1 / 2 ** len(parents), 0.0
        for states in itertools.product([0, 1], repeat=len(parents)):
            seen = [row[child] for row in rows if tuple(row[p] for p in parents) == states]
            total += math.lgamma(prior) - math.lgamma(prior + len(seen))
            total += sum(
                math.lgamma(prior / 2 + seen.count(s)) - math.lgamma(prior / 2) for s in (0, 1)
            )
        return total

    expected, total = np.zeros((4, 4)), 0.0
    for bits in itertools.product([0, 1], repeat=6):
        graph = np.zeros((4, 4))
        graph[[1, 2, 3, 0, 2, 3], [0, 0, 0, 1, 1, 1]] = bits
        if not (graph[0, 1] and graph[1, 0]):
            weight = math.exp(sum(bdeu(v, np.flatnonzero(graph[:, v])) for v in (0, 1)))
            expected, total = expected + weight * graph, total + weight
    series, model = frame.drop(10), {"score": "bdeu", "prior": "uniform"}
    exact, sampled = (quick(series, method=method, **model) for method in ("exact", "mcmc"))
    assert exact.nodes == ("a", "b", "a[t-1]", "b[t-1]")
    assert largest_gap(exact.edge_probs(), expected / total) < 1e-3
    assert largest_gap(sampled.edge_probs(), expected / total) < 0.04


@pytest.mark.parametrize("kind", ["0.95", "walks", "trends", "weeks", "years"])
def test_persistence_trends_and_seasons_pass_for_no_link(kind):
    assert len(sure_links(unrelated(kind, 27, columns=5).assign(day=range(1000)), time="day")) == 0


@pytest.mark.parametrize(
    ("kind", "periods"),
    [("0.95", []), ("walks", []), ("trends", [math.inf]), ("weeks", [7]), ("years", [365.25])],
)
def test_a_cycle_is_adjusted_for_only_where_there_is_one(kind, periods):
    posterior = quick(unrelated(kind, 28, columns=2).assign(day=range(1000)))
    found = [cycle.period for cycle in posterior.dataset.timeline.cycles]
    assert found == pytest.approx(periods, rel=0.02)


@pytest.mark.parametrize("weekly", [False, True])
def test_shocks_that_hit_all_units_are_no_season(weekly):
    rng, days = np.random.default_rng(0), np.tile(np.arange(28), 50)
    shocks = 3 * rng.normal(size=7)[days % 7] if weekly else rng.normal(size=28)[days]
    frame = pd.DataFrame({"day": days, "site": np.arange(1400) // 28})
    posterior = quick(frame.assign(y=shocks + rng.normal(size=1400)), unit="site")
    assert [c.period for c in posterior.dataset.timeline.cycles if c.period < math.inf] == [
        7
    ] * weekly


@pytest.mark.parametrize("kind", ["linear", "heavy-tailed", "mixed"])
def test_a_dynamic_network_is_found(kind):
    network = Network.drawn(kind, 5, 50)
    probs = ours(network.recorded(network.sample(2000, 50)), network.names)
    found = tally(probs, network.weights != 0)
    assert found["false"] == 0 and found["wrong"] <= 1


def test_gaps_link_no_variable_to_the_lags_of_its_correlates():
    frame, rng = river(1500), np.random.default_rng(0)
    frame["twin"] = frame["rain"] + 0.5 * rng.normal(size=1500)
    gappy = frame.mask(rng.random(frame.shape) < 0.15).assign(day=frame["day"])
    posterior = learn(gappy, time="day")
    assert posterior.candidates["rain[t-1]"] == [] and len(posterior.data) == 1499
    causes = posterior.edge_probs()["flow"]
    assert causes[["rain[t-1]", "flow[t-1]"]].min() > 0.99 and causes["twin[t-1]"] < 0.5


def test_tiers_order_the_step_and_constraints_may_name_a_lag():
    posterior = quick(river(200), tiers=["rain", ...], forbidden=[("rain[t-1]", "flow")])
    assert posterior.candidates["rain"] == ["rain[t-1]", "flow[t-1]"]
    assert posterior.candidates["flow"] == ["rain", "flow[t-1]"]
    table = posterior.directions().set_index(["parent", "child"])
    assert table.loc[("flow[t-1]", "flow"), "basis"] == "constraint"


def test_a_value_that_was_set_is_a_cause_of_later_steps_and_no_effect_of_earlier_ones():
    was_set = np.random.default_rng(1).random(600) < 0.3
    frame = river(600, rain={int(day): 2.0 for day in np.flatnonzero(was_set)})
    posterior = quick(frame.assign(target=np.where(was_set, "rain", "")), targets="target")
    model = posterior.compile(posterior.consensus()).one_step
    earlier = frame[["rain", "flow"]].shift().assign(one=1.0).iloc[1:]
    for name, rows in (("rain", ~was_set[1:]), ("flow", np.ones(599, bool))):
        design = earlier[rows].drop(columns=["flow"] * (name == "rain"))
        slope = np.linalg.lstsq(design, frame[name].iloc[1:][rows])[0][0]
        assert model.cpd(name).loc["rain[t-1]"].item() == pytest.approx(slope, abs=0.01)
    assert (
        not posterior.targets["rain[t-1]"].any()
        and posterior.targets["rain"].sum() == was_set[1:].sum()
    )


def test_a_panel_lags_only_what_varies_within_a_unit():
    parts = [river(12, seed).assign(site=seed, slope=seed / 7) for seed in range(40)]
    frame = pd.concat(parts).assign(flow=lambda own: own["flow"] + own["slope"])
    posterior = quick(frame, unit="site")
    assert posterior.nodes == ("rain", "flow", "slope", "rain[t-1]", "flow[t-1]")
    assert len(posterior.data) == 40 * 11 and posterior.prob([("slope", "flow")]) > 0.9


def test_one_graph_is_searched_bagged_and_bootstrapped():
    frame, true = river(300), {("rain[t-1]", "rain"), ("rain[t-1]", "flow"), ("flow[t-1]", "flow")}
    assert set(bns.search(frame, time="day", seed=0, progress=False).edges) == true
    for method in (bns.Bagged(resamples=4), bns.Bootstrap(replicates=10)):
        assert set(learn(frame, time="day", method=method).consensus().edges) == true
