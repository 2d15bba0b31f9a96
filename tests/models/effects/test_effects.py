"""Effects by adjustment, against least squares and against tables with a known answer."""

import warnings

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import statsmodels.api as sm
from examples import (
    SPRINKLER,
    blanked,
    drugs,
    effect_of,
    in_order,
    learn,
    long,
    only,
    rank,
    slope_on_b,
    sprinkler,
)

import pyro_bnstruct as bns
from pyro_bnstruct.models.effects import adjustment


def confounded(rows=2000, seed=0):
    """x adds 0.5 to y, and a and b cause both."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows))
    x = 0.8 * a + 0.3 * b + rng.normal(size=rows)
    return pd.DataFrame({"a": a, "b": b, "x": x, "y": 0.5 * x + a - b + rng.normal(size=rows)})


def opposed(rows=6000, seed=0):
    """x adds 3 where z is 0, and takes 1 where z is 1, which is where it is mostly given."""
    rng = np.random.default_rng(seed)
    z = rng.integers(2, size=rows)
    x = (rng.random(rows) < np.where(z, 0.5, 0.05)).astype(int)
    return pd.DataFrame({"z": z, "x": x, "y": x * (3 - 4 * z) + rng.normal(size=rows)})


@pytest.fixture(scope="module")
def linear():
    return in_order(confounded())


@pytest.fixture(scope="module")
def by_z():
    return in_order(opposed())


def test_a_linear_effect_and_its_error_are_those_of_least_squares(linear):
    frame, effect = confounded(), effect_of(linear)
    fit = sm.OLS(frame["y"], sm.add_constant(frame[["a", "b", "x"]])).fit(cov_type="HC2")
    assert effect.mean == pytest.approx(fit.params["x"], abs=0.1 * fit.bse["x"])
    assert effect.draws.std() == pytest.approx(fit.bse["x"], rel=0.06)
    assert effect.adjusted.to_dict() == {"a": 1, "b": 1} and effect.if_path is effect


def test_the_robustness_value_is_pysensemakrs(linear):
    """PySensemakr 0.0.8 gave this figure for the least squares fit of the same rows."""
    effect = effect_of(linear)
    assert effect.robustness == pytest.approx(0.3931, abs=0.002)
    assert effect.strongest[0] == "a" and f"{effect.robustness:.1%}" in repr(effect)


def test_shifts_scalings_and_distributions_follow_the_line(linear):
    slope, mean = effect_of(linear).mean, confounded()["x"].mean()
    for action, move in [
        (bns.Shift(0.5), 0.5),
        (bns.Scale(2), mean),
        (dist.Normal(1, 1), 1 - mean),
    ]:
        effect = linear.effect("y", do={"x": action}, seed=0)
        assert effect.mean == pytest.approx(slope * move, abs=0.01)


def test_a_curved_dose_response_is_followed():
    frame = confounded().eval("y = y + x ** 2")
    found = in_order(frame)
    for dose in (-1.5, 0.7, 2):
        effect = found.effect("y", do={"x": dose}, versus={"x": 0}, seed=0)
        assert effect.mean == pytest.approx(dose / 2 + dose**2, abs=0.2)


def test_causes_that_multiply_a_count_do_not_confound_it():
    rng = np.random.default_rng(0)
    causes = pd.DataFrame(rng.normal(size=(3000, 4))).add_prefix("c")
    x = (causes.sum(axis=1) / 2 > rng.logistic(size=3000)) * 1
    rate = np.exp(2 + causes.sum(axis=1) / 2)
    frame = causes.assign(x=x, y=rng.poisson(rate * 1.5**x))
    effect = effect_of(learn(frame, tiers=[list(causes), "x", "y"]))
    assert effect.mean == pytest.approx(rate.mean() / 2, rel=0.06)


def test_groups_the_treated_and_rows_get_their_stratified_differences(by_z):
    frame = opposed()
    cells = frame.groupby(["z", "x"])["y"].agg(["mean", "var", "size"]).unstack()
    differences = cells["mean"][1] - cells["mean"][0]
    errors = (cells["var"] / cells["size"]).sum(axis=1) ** 0.5
    overall, treated = effect_of(by_z), effect_of(by_z, given={"x": 1})
    assert overall.mean == pytest.approx(differences[frame["z"]].mean(), abs=0.01)
    assert treated.mean == pytest.approx(differences[frame.query("x == 1")["z"]].mean(), abs=0.01)
    assert overall.lower < 1 < overall.upper and treated.mean == pytest.approx(-0.64, abs=0.1)

    table = effect_of(by_z, by="z")
    assert table.index.tolist() == [0, 1, "1 - 0"]
    assert table["mean"].tolist() == pytest.approx([*differences, differences.diff()[1]], abs=0.01)
    widths = 2 * 1.645 * np.array([*errors, np.hypot(*errors)])
    assert (table["upper"] - table["lower"]).tolist() == pytest.approx(widths, rel=0.06)
    assert effect_of(by_z, given={"z": 0}).mean == pytest.approx(differences[0], abs=0.01)

    rows = pd.DataFrame({"z": [1, 0, None], "y": [9.0, 0, 0]}, ["p", "q", "r"])
    by_row = by_z.row_effects(rows, "y", do={"x": 1}, versus={"x": 0})
    assert by_row.index.equals(rows.index) and by_row.columns.equals(table.columns)
    assert by_row.iloc[:2].to_numpy() == pytest.approx(table.loc[[1, 0]].to_numpy(), abs=0.02)
    assert by_row.loc["r", "mean"] == pytest.approx(1, abs=0.4)


def test_the_network_gives_the_same_groups_and_rows(by_z):
    model, rows = by_z.compile(by_z.consensus()), pd.DataFrame({"z": [0, 1]})
    table = effect_of(by_z, by="z")
    assert effect_of(model, by="z").to_numpy() == pytest.approx(table.to_numpy(), abs=0.05)
    by_row = model.row_effects(rows, "y", do={"x": 1}, versus={"x": 0})
    assert by_row.to_numpy() == pytest.approx(table.iloc[:2].to_numpy(), abs=0.06)
    assert effect_of(model, given={"x": 1}).mean == pytest.approx(-0.64, abs=0.1)


def test_a_number_is_grouped_by_quartiles():
    rng = np.random.default_rng(0)
    age, x = rng.uniform(0, 4, 4000), rng.integers(2, size=4000)
    found = in_order(pd.DataFrame({"age": age, "x": x, "y": x * age + rng.normal(size=4000)}))
    table = effect_of(found, by="age")
    assert len(table) == 10
    assert table["mean"][:4].tolist() == pytest.approx([0.5, 1.5, 2.5, 3.5], abs=0.15)
    assert effect_of(found, given={"age": 3.0}).mean == pytest.approx(3, abs=0.15)


@pytest.mark.parametrize("errors", [2, *long(1, 3)])
def test_the_intervals_of_small_effects_cover_nine_times_in_ten(errors):
    """Of 40 intervals with that chance, fewer than 31 cover once in 200 times."""
    hits, truth = 0, errors * 2 / 200**0.5
    for seed in range(40):
        rng = np.random.default_rng([errors, seed])
        x = rng.integers(2, size=200)
        frame = pd.DataFrame({"x": x, "y": truth * x + rng.normal(size=200)})
        effect = effect_of(in_order(frame, method="exact"))
        hits += effect.lower < truth < effect.upper
    assert hits >= 31


def test_a_weak_confounder_is_adjusted_for_without_an_edge():
    rng = np.random.default_rng(0)
    causes = pd.DataFrame(rng.normal(size=(1000, 10))).add_prefix("c")
    x = 0.08 * causes.sum(axis=1) + rng.normal(size=1000)
    frame = causes.assign(x=x, y=0.5 * causes.sum(axis=1) + rng.normal(size=1000))
    effect = effect_of(learn(frame, tiers=[list(causes), "x", "y"], max_parents=2))
    fit = sm.OLS(frame["y"], sm.add_constant(frame.drop(columns="y"))).fit()
    assert effect.mean == pytest.approx(fit.params["x"], abs=0.01) and (effect.adjusted == 1).all()


def test_the_doubt_about_the_direction_stays_in_the_answer():
    frame = confounded()[["x", "y"]]
    effect = effect_of(learn(frame, method="exact"))
    slope = np.polyfit(frame["x"], frame["y"], 1)[0]
    assert effect.prob_no_path == effect.prob_zero == pytest.approx(0.5, abs=0.03)
    assert effect.if_path.mean == pytest.approx(slope, abs=0.01)
    assert effect.lower == 0 and effect.mean == pytest.approx(slope / 2, abs=0.04)
    ruled_out = effect_of(learn(frame, tiers=["y", "x"]))
    assert ruled_out.if_path is None and not ruled_out.draws.any()


def test_a_treatment_that_nobody_over_sixty_got_is_extrapolated_for_them():
    rng = np.random.default_rng(0)
    age = rng.integers(20, 81, size=2000)
    x = (rng.random(2000) < 0.5) & (age <= 60)
    found = in_order(pd.DataFrame({"age": age, "x": x * 1, "y": x + rng.normal(size=2000)}))
    effect = effect_of(found)
    assert effect.overlap == pytest.approx((age <= 60).mean(), abs=0.02)
    assert effect.extrapolated == "age > 60" and "age > 60" in repr(effect)
    assert effect_of(found, given={"age": 30}).overlap > 0.95


def test_a_small_arm_without_events_does_not_prove_an_effect():
    x, y = (np.arange(1000) < 20) * 1, (np.arange(1000) >= 950) * 1
    effect = effect_of(in_order(pd.DataFrame({"x": x, "y": y})))
    assert effect.mean == pytest.approx(-50 / 980, abs=1e-3) and effect.upper > 0


def test_chances_stay_within_their_bounds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    found = in_order(pd.DataFrame({"x": x, "y": (2 * x > rng.logistic(size=1000)) * 1}))
    effect = found.effect("y", do={"x": 3}, versus={"x": -3}, seed=0)
    assert 0.9 < effect.mean <= effect.upper <= 1
    table = bns.best_interventions(found, "y", candidates=[{"x": 3}, {"x": -3}], seed=0)
    assert table[["mean", "lower", "upper"]].stack().between(0, 1).all()


def test_a_subgroup_that_shows_one_arm_has_no_overlap():
    frame = opposed(600)
    frame.loc[frame.query("x == 0").index[:3], "z"] = 2
    effect = effect_of(in_order(frame), given={"z": 2})
    assert effect.overlap == 0 and effect.extrapolated is None and "for 100%" in repr(effect)
    assert 1 < (effect.upper - effect.lower) / frame["y"].std() < 10


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        (np.arange(400) / 400 + 1e6, ["1000000 to 1000000.248", "1000000.25 to 1000000.498"]),
        (np.append(np.zeros(292), np.arange(1.5, 109)), ["0", "1.5 to 108.5"]),
        (pd.date_range("2020-01-01", periods=400), ["2020-01-01 to 2020-04-09"]),
    ],
)
def test_quartiles_have_readable_labels_and_no_slivers(column, labels):
    frame = opposed(400).assign(z=np.random.default_rng(0).permutation(column))
    table = effect_of(in_order(frame), by="z")
    assert table.index.is_unique and table.index[: len(labels)].tolist() == labels


def test_equal_arms_have_no_effect_but_keep_the_path(linear):
    effect = linear.effect("y", do={"x": 1}, versus={"x": 1}, seed=0)
    assert effect.mean == 0 and effect.prob_no_path == 0


def test_weights_count_as_repeated_rows():
    frame = opposed(600).round(1)
    weighted = learn(frame.value_counts().reset_index(), weights="count", tiers=list(frame))
    first, second = effect_of(weighted), effect_of(in_order(frame))
    assert [first.mean, first.lower] == pytest.approx([second.mean, second.lower])


def test_gaps_that_depend_on_the_outcome_do_not_bias_an_effect():
    frame = opposed()
    lost = np.random.default_rng(1).random(len(frame)) < np.where(frame["y"] > 0, 0.5, 0.05)
    effect = effect_of(in_order(blanked(frame, 0.05).assign(z=frame["z"].mask(lost))))
    whole = effect_of(in_order(frame))
    assert effect.estimator == "adjustment" and effect.mean == pytest.approx(
        whole.mean, abs=effect.draws.std()
    )
    assert 1 < effect.draws.std() / whole.draws.std() < 2.5


def test_each_condition_has_its_own_effect():
    frame = drugs(500)
    frame["c"] += 2 * frame["b"] * (frame["drug"] == "on c")
    found = learn(frame, conditions="drug", baseline="none", tiers=["a", "b", "c"])
    for condition, slope in [(None, 1), ("on b", 1), ("on c", 3)]:
        assert effect_of(found, "b", "c", condition=condition).mean == pytest.approx(
            slope, abs=0.12
        )
    rows = frame.iloc[[-1, 0, -2]]
    by_row = found.row_effects(rows, "c", do={"b": 1}, versus={"b": 0})
    assert by_row.index.equals(rows.index)
    assert by_row["mean"].tolist() == pytest.approx([3, 1, 3], abs=0.2)


def test_a_label_with_hundreds_of_levels_keeps_its_links_and_explains_a_correlation():
    rng = np.random.default_rng(0)
    site = rng.integers(300, size=20_000)
    x, y = rng.normal(size=300)[site] + rng.normal(size=(2, 20_000))
    found = in_order(pd.DataFrame({"site": [f"s{i}" for i in site], "x": x, "y": y}))
    probs, effect = found.edge_probs(), effect_of(found)
    assert probs.loc["site", ["x", "y"]].min() > 0.99 and probs.loc["x", "y"] < 0.2
    assert abs(effect.mean) < 0.02


def test_plates_that_are_nested_in_the_treatment_are_named():
    plate = np.repeat([0, 1, 2, 3], 100)
    noise = np.random.default_rng(0).normal(size=(2, 400))
    frame = pd.DataFrame({"drug": plate // 2, "a": noise[0], "y": 3 * (plate // 2) + noise[1]})
    frame["plate"] = plate
    with pytest.raises(ValueError, match="'plate' is nested in the conditions"):
        learn(frame, conditions="drug", adjust=["plate"])
    with pytest.raises(ValueError, match="'plate' is nested in 'drug'"):
        effect_of(learn(frame, adjust=["plate"], tiers=["drug", "a", "y"]), "drug")
    crossed = learn(frame.assign(plate=np.arange(400) % 4), conditions="drug", adjust=["plate"])
    assert crossed.shift_probs().loc[1, "y"] > 0.99


def test_a_small_table_with_full_tiers_gets_no_warning():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 9)).cumsum(1) ** 2)
    found = in_order(frame.add_prefix("v").assign(x=np.arange(60) % 2, y=frame[8] + frame[3]))
    with warnings.catch_warnings(action="error"):
        assert effect_of(found).estimator == "adjustment"
        assert np.isfinite(found.query("y", do={"x": 1}, seed=0)).all(axis=None)


@pytest.mark.parametrize(
    ("ask", "reason"),
    [
        (lambda: effect_of(learn(sprinkler(), score="bdeu", **only(SPRINKLER)), "S", "W"), "score"),
        (
            lambda: effect_of(
                in_order(drugs(99).drop(columns="drug"), mechanisms={"c": slope_on_b}), "a", "c"
            ),
            "your own",
        ),
        (lambda: in_order(confounded()).effect("y", do={"a": 1, "x": 1}), "upstream"),
        (lambda: effect_of(in_order(confounded()), "a", given={"x": 0.5}), "can change"),
    ],
)
def test_the_network_answers_where_it_is_the_better_estimator_and_says_why(ask, reason):
    effect = ask()
    assert effect.estimator == "network" and reason in repr(effect) and effect.adjusted.empty


def test_the_best_interventions_differ_by_the_effect(by_z):
    table = bns.best_interventions(by_z, "y", candidates=["x"], seed=0)
    assert table["do"].tolist() == [{"x": 1}, {"x": 0}] and table["prob_best"][0] == 1
    assert -table["mean"].diff()[1] == pytest.approx(effect_of(by_z).mean, abs=0.005)


def test_of_many_rough_candidates_the_leaders_get_the_full_effect(monkeypatch):
    monkeypatch.setattr(adjustment, "_WORK", 1)
    found = in_order(confounded().eval("y = y + 3 * x * a ** 2"))
    candidates = [{"x": 2}, {"a": 0}, {"b": 1}, {"b": 0, "a": 0}, {}]
    table = bns.best_interventions(found, "y", candidates=candidates, seed=0)
    natural = table["mean"][table["do"] == {}].item()
    assert table["do"][0] == {"x": 2}
    assert table["mean"][0] - natural == pytest.approx(found.effect("y", do={"x": 2}).mean)


def test_design_expects_the_variance_that_more_rows_leave(linear):
    """As many rows again halve the variance of a least squares slope."""
    table = rank(linear, 2000, candidates=[{}], effect=effect_of(linear))
    assert table["gain"][0] == pytest.approx(np.log(2) / 2, rel=0.05)
