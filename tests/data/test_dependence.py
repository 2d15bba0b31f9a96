"""Rows that depend on their neighbours or their unit count for only the evidence that they hold."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from clustered import TIERS, trial
from dependent_links import sure_links
from dependent_tables import persistent, unrelated
from examples import largest_gap, learn, mixed, sprinkler

import pyro_bnstruct as bns
from pyro_bnstruct.data.dataset import Dataset
from pyro_bnstruct.data.dependence.judgement import with_design_effects
from pyro_bnstruct.infer.bagged import halves
from pyro_bnstruct.infer.bootstrap import resample


def design_effects(frame, **roles):
    return with_design_effects(Dataset.from_frame(frame, **roles), True).design_effects


def effective_rows(posterior):
    found = re.search(r"effective number of rows is about ([\d,]+)", " ".join(posterior.notes))
    return int(found[1].replace(",", ""))


def shuffled(frame):
    return frame.sample(frac=1, random_state=0)


@pytest.mark.parametrize("kind", ["0.8", "0.95", "walks", "trends", "weeks", "panel", "labels"])
def test_unrelated_columns_are_hardly_linked_and_the_notes_say_what_to_name(kind):
    frame = unrelated(kind, 20)
    posterior = learn(frame, method="exact")
    assert len(posterior.edges(0.9)) <= 1 < len(sure_links(shuffled(frame), method="exact"))
    assert effective_rows(posterior) < 400
    assert "`time=`" in repr(posterior) and "`unit=`" in repr(posterior)


def test_drifting_columns_with_gaps_are_hardly_linked_either():
    frame = unrelated("0.95", 21, columns=5)
    assert len(sure_links(frame.mask(np.random.default_rng(0).random(frame.shape) < 0.05))) == 0


def test_the_design_effect_of_series_is_bartletts():
    frame = pd.DataFrame(persistent(np.random.default_rng(0), 50_000, 2, 0.8), columns=list("ab"))
    found = design_effects(frame)
    assert found.pairs[0, 1] == pytest.approx((1 + 0.8**2) / (1 - 0.8**2), rel=0.05)
    assert found.of_mean(0, []) == pytest.approx((1 + 0.8) / (1 - 0.8), rel=0.15)


def test_the_design_effect_of_units_is_moultons():
    rng, unit = np.random.default_rng(0), np.arange(20_000) // 10
    levels, noise = rng.normal(size=(3, 2000))[:, unit], rng.normal(size=(3, 20_000))
    columns = {"unit": unit, "constant": levels[0], "half": levels[1] + noise[1], "free": noise[2]}
    found = design_effects(shuffled(pd.DataFrame(columns)), unit="unit").pairs
    assert found[0, 1] == pytest.approx(1 + 9 * 0.5, rel=0.05) and found[0, 2] == found[1, 2] == 1


def test_the_design_effect_of_a_hidden_season_follows_from_the_shares_that_it_explains():
    frame = unrelated("weeks", 26, columns=3)
    found, ranks = design_effects(frame), frame.rank()
    a, b, _ = ranks.groupby(frame.index % 7).transform("mean").var() / ranks.var()
    # The correlation has a part with 6 degrees of freedom, and one with the other 993.
    variance = a * b / 6 + (1 - a) * (1 - b) / 993
    assert found.bands.period == 7 and found.pairs[0, 1] == pytest.approx(999 * variance, rel=0.01)


def test_a_link_stays_beside_a_hidden_season():
    frame = unrelated("weeks", 27, columns=5)
    frame["x1"] += 0.5 * frame["x0"]
    assert sure_links(frame, method="exact") == {("x0", "x1")}


def test_a_season_that_a_column_names_costs_no_evidence():
    frame = unrelated("weeks", 28, columns=3)
    assert design_effects(frame.assign(day=pd.Categorical(frame.index % 7))) is None
    arm = np.arange(1000) % 2
    assert design_effects(unrelated("independent", 28).add(arm, axis=0).assign(arm=arm)) is None


def test_a_weak_link_of_independent_columns_stays_beside_drifting_ones():
    frame = unrelated("some drift", 22)
    frame["x3"] += 0.16 * frame["x1"]
    assert sure_links(frame, method="exact") == {("x1", "x3")}


def test_a_link_between_drifting_columns_stays_if_their_steps_show_it():
    frame = unrelated("walks", 23, columns=4)
    frame["x1"] += 0.7 * frame["x0"]
    assert sure_links(frame, method="exact") == {("x0", "x1")}


@pytest.mark.parametrize("arranged", [lambda frame: frame, shuffled], ids=["adjacent", "shuffled"])
def test_copied_rows_are_named_and_count_once(arranged):
    frame = unrelated("copies", 24)
    posterior = learn(arranged(frame), method="exact")
    assert "900 rows repeat another row" in repr(posterior) and effective_rows(posterior) == 100
    assert not len(posterior.edges(0.9))


def test_runs_of_a_measurement_count_as_the_units_that_they_are():
    frame = trial(0, 20)[0]
    named, unnamed = learn(frame, unit="group", tiers=TIERS), learn(frame.iloc[:, 1:], tiers=TIERS)
    arms = {"do": {"treated": 1}, "versus": {"treated": 0}, "seed": 0}
    ends = [[(e := own.effect("outcome", **arms)).lower, e.upper] for own in (named, unnamed)]
    assert "come in 20 runs" in repr(unnamed) and ends[0] == pytest.approx(ends[1], abs=0.02)


def test_weights_and_repeated_labels_count_in_full():
    frame = unrelated("copies", 24).drop_duplicates().assign(n=10)
    assert len(learn(frame, weights="n", method="exact").edges(0.9)) > 5
    labels = sprinkler(300)
    repeats = labels.loc[labels.index.repeat(np.random.default_rng(0).integers(1, 6, 300))]
    assert design_effects(sprinkler()) is None and design_effects(repeats) is None


@pytest.mark.parametrize("keys", [["age"], ["sick", "age"], ["visits", "sick"]], ids=str)
def test_a_sorted_table_loses_nothing(keys):
    assert design_effects(mixed().sort_values(keys)) is None


@pytest.mark.parametrize("name", ["boys", "coronary"])
def test_real_sorted_tables_have_the_links_of_shuffled_ones(shared, name):
    frame = bns.read_csv(shared / f"data/public/{name}.csv")
    frame = frame[["age", "hgt", "wgt", "bmi", "hc"]].dropna() if name == "boys" else frame
    ordered = frame.sort_values("age" if name == "boys" else list(frame))
    first, *others = (learn(own, method="exact") for own in (shuffled(frame), ordered, frame))
    assert all(largest_gap(first.edge_probs(), own.edge_probs()) < 0.01 for own in others)


def test_a_named_score_stays_as_the_textbook_has_it():
    frame = unrelated("walks", 0, columns=3)
    first, second = (learn(own, score="bge", method="exact") for own in (frame, shuffled(frame)))
    assert largest_gap(first.edge_probs(), second.edge_probs()) < 1e-6


@pytest.mark.parametrize("kind", ["0.95", "walks", "trends", "weeks"])
def test_a_drifting_placebo_has_no_effect(kind):
    def holds_zero(frame):
        posterior = learn(frame, tiers=["x0", "x1"], method="exact")
        effect = posterior.effect("x1", do={"x0": bns.Shift(0.1)}, seed=0)
        return effect.lower <= 0 <= effect.upper

    frames = [unrelated(kind, seed, rows=500, columns=2) for seed in range(30, 45)]
    # A 90% interval misses five times or more in one such test of 80.
    assert sum(map(holds_zero, frames)) >= 11 > sum(holds_zero(shuffled(own)) for own in frames)


def test_a_drift_is_no_shift_between_periods():
    frame = unrelated("0.95", 25, columns=4).assign(period=np.arange(1000) // 250)
    found, naive = (
        learn(own, conditions="period", method="exact").shift_probs().to_numpy()
        for own in (frame, shuffled(frame))
    )
    assert (found > 0.9).sum() <= 1 and (naive > 0.9).sum() >= 5


def test_a_drift_between_periods_orients_no_link():
    for seed in range(6):
        frame = unrelated("0.8", seed, columns=2).assign(period=np.arange(1000) // 250)
        frame["x1"] += 0.5 * frame["x0"]
        link = learn(frame, conditions="period").edges().iloc[0]
        assert link["presence"] > 0.9 > link["direction"]


@pytest.mark.parametrize("gaps", [0, 0.03])
def test_shifts_of_drifting_columns_do_not_pass_for_links(gaps):
    rng, drug = np.random.default_rng(0), np.arange(3000) // 500
    # Each column drifts a little, which costs its shifts much evidence and its links hardly any.
    cells = rng.normal(size=(3000, 3)) + 0.3 * persistent(rng, 3000, 3, 0.99)
    frame = pd.DataFrame(cells + np.array([0, 1, -1, 2, 0.5, -2])[drug, None], columns=list("abc"))
    frame = frame.mask(rng.random(frame.shape) < gaps).assign(drug=drug)
    assert not sure_links(frame, conditions="drug")


def test_the_raw_sachs_cells_have_the_links_of_shuffled_ones(shared):
    cells = bns.read_csv(shared / "data/public/sachs_conditions.csv")
    roles = {"conditions": "condition", "targets": "target"}
    assert sure_links(cells, **roles) == sure_links(shuffled(cells), **roles)


def test_the_interval_of_a_mean_widens_by_the_design_effect():
    frame = unrelated("0.8", 26, rows=4000, columns=2)
    found = learn(frame, method="exact").query("x0", seed=0).iloc[0]
    exact = 2 * 1.645 * ((1 + 0.8) / (1 - 0.8) / 4000) ** 0.5
    assert found["upper"] - found["lower"] == pytest.approx(exact, rel=0.3)


@pytest.mark.parametrize("kind", [float, bool])
def test_variables_that_are_constant_within_units_count_once_for_each(kind):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 60))
    units = pd.DataFrame({"a": a, "b": 0.4 * a + b, "c": c})
    units = units > 0 if kind is bool else units
    rows = shuffled(units.loc[units.index.repeat(20)].rename_axis("school"))
    found, once = (
        learn(*own, method="exact", directions="textbook", **more).edge_probs()
        for own, more in (([rows], {"unit": "school"}), ([units], {}))
    )
    assert largest_gap(found, once) < 0.03 and 0.1 < once.loc["a", "b"] + once.loc["b", "a"] < 0.99


def test_a_trial_by_group_has_the_standard_error_of_its_groups_means():
    rng, group = np.random.default_rng(0), np.arange(1200) // 30
    outcome = 0.3 * (group % 2) + rng.normal(size=40)[group] + rng.normal(size=1200)
    frame = shuffled(pd.DataFrame({"group": group, "treated": group % 2, "outcome": outcome}))
    posterior = learn(frame, unit="group", tiers=["treated", "outcome"], method="exact")
    effect = posterior.effect("outcome", do={"treated": 1}, versus={"treated": 0}, seed=0)
    means = frame.groupby("group").mean().groupby("treated")["outcome"]
    assert effect.mean == pytest.approx(means.mean().diff().iloc[1], abs=0.01)
    # 1.686 is the 95% point of Student's t with 38 degrees of freedom.
    width = 2 * 1.686 * (means.var() / 20).sum() ** 0.5
    assert effect.upper - effect.lower == pytest.approx(width, rel=0.05)


def test_unit_and_adjust_combine():
    rng, person = np.random.default_rng(0), np.arange(600) // 10
    level = rng.normal(size=60)[person]
    dose = level + rng.normal(size=600)
    frame = pd.DataFrame({"id": person, "dose": dose, "y": dose + 2 * level + rng.normal(size=600)})
    posterior = learn(frame, unit="id", adjust="id", tiers=["dose", "y"], method="exact")
    effect = posterior.effect("y", do={"dose": bns.Shift(1)}, seed=0)
    assert effect.mean == pytest.approx(1, abs=0.12) and effect.upper - effect.lower < 0.25


def test_one_treated_unit_shows_no_effect():
    posterior = learn(trial(0, 20, treated=0.05)[0], unit="group", tiers=TIERS, method="exact")
    with pytest.raises(ValueError, match="Only one unit differs from the others in 'treated'"):
        posterior.effect("outcome", do={"treated": 1}, versus={"treated": 0})


def test_halves_and_resamples_take_whole_units():
    frame = shuffled(trial(0, 20)[0])
    data = learn(frame, unit="group", method="exact").dataset
    sizes = np.bincount(data.places.units)
    first, second = (own for own, _ in zip(halves(data, 0), range(2), strict=False))
    assert len({*first.places.units} & {*second.places.units}) == 0
    for part in (first, second, resample(data, 0)):
        times = np.bincount(part.places.units, part.counts, 20) / sizes
        assert (times == times.round()).all() and times.sum() in (10, 20) and 0 in times


def test_units_survive_saving_and_grow_with_new_rows(tmp_path):
    frame = shuffled(trial(0, 20)[0]).assign(group=lambda own: own["group"].map("g{}".format))
    saved = learn(frame.iloc[:300], unit="group", tiers=TIERS, method="exact")
    saved.save(tmp_path / "units.bns")
    loaded = bns.load(tmp_path / "units.bns")
    assert loaded.data["group"].tolist() == frame["group"].iloc[:300].tolist()
    assert loaded.notes == saved.notes and len(loaded.predict(frame.head(3), "outcome")) == 3
    updated = bns.update(loaded, frame.iloc[300:], progress=False)
    whole = learn(frame, unit="group", tiers=TIERS, method="exact")
    assert torch.equal(updated.result.edge_probs(), whole.result.edge_probs())
    assert len(bns.rank_interventions(whole, 20, candidates=["treated"], progress=False)) == 2
    with pytest.raises(ValueError, match="Unknown column 'group' in unit"):
        bns.update(loaded, frame.drop(columns="group"))


def test_weighted_rows_in_units_count_as_their_repeats():
    frame = trial(0, 30)[0].assign(n=lambda own: 1 + own.index % 3)
    repeats = shuffled(frame.loc[frame.index.repeat(frame["n"])].drop(columns="n"))
    weighted, long = (
        design_effects(frame, unit="group", weights="n"),
        design_effects(repeats, unit="group"),
    )
    np.testing.assert_allclose(weighted.pairs, long.pairs, rtol=0.1)


@pytest.mark.parametrize(
    ("groups", "message"),
    [(1, "All rows have the same 'group'"), ([None, 1] * 50, "'group' is missing in row 0")],
)
def test_unusable_units_are_refused(groups, message):
    with pytest.raises(ValueError, match=message):
        learn(sprinkler(100).assign(group=groups), unit="group")
