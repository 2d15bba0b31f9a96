"""What columns become, as they come."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from examples import largest_gap, learn

import pyro_bnstruct as bns
from pyro_bnstruct.data.dataset import Dataset


def exact(frame, **options):
    return learn(frame, method=bns.Exact(draws=200), **options)


def survey(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, rows)
    mood = np.digitize(age + 15 * rng.normal(size=rows), [40, 60])
    columns = {
        "age": age,
        "stars": np.digitize(mood + rng.normal(size=rows), [-0.5, 0.5, 1.5, 2.5]) + 1,
        "mood": pd.Categorical.from_codes(mood, ["low", "mid", "high"], ordered=True),
        "city": rng.choice(["Oslo", "Rome"], rows),
        "member": rng.random(rows) < age / 100,
        "joined": pd.Timestamp("2024-01-01")
        - pd.to_timedelta(age * 30 + rng.poisson(99, rows), "D"),
        "wait": pd.to_timedelta(rng.integers(60, 900, rows), "s"),
        "spent": rng.gamma(2, age).round(2),
    }
    return pd.DataFrame(columns)


def test_each_column_becomes_what_it_is_and_the_posterior_says_so():
    found = exact(survey())
    assert list(found.families.values()) == [
        *("numeric", "ordinal", "ordinal", "categorical", "categorical"),
        *("numeric", "numeric", "numeric"),
    ]
    assert found.query("mood", seed=0).index.tolist() == ["low", "mid", "high"]
    assert "numeric: 'age' (whole), 'joined' (dates), 'wait' (durations), 'spent'" in repr(found)
    assert "ordinal: 'stars' (5 states), 'mood' (3 states)" in repr(found)
    assert (found.data.astype(object) == survey().astype(object)).all(axis=None)


@pytest.mark.parametrize(
    ("count", "family"), [(4, "categorical"), (5, "ordinal"), (20, "ordinal"), (21, "numeric")]
)
@pytest.mark.parametrize("dtype", [int, float])
def test_whole_numbers_go_by_how_many_they_are(count, family, dtype):
    frame = pd.DataFrame({"x": np.arange(100) % count}, dtype=dtype)
    assert Dataset.from_frame(frame).variables[0].family == family


def test_incomes_that_never_repeat_are_numbers():
    incomes = np.unique(np.random.default_rng(0).lognormal(10.5, 0.5, 300).astype(int))
    assert Dataset.from_frame(pd.DataFrame({"x": incomes})).variables[0].family == "numeric"


def test_order_counts_in_the_score():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=200)
    items = {name: np.digitize(latent + rng.normal(size=200), range(-3, 4)) for name in "ab"}
    frame, dag = pd.DataFrame(items), bns.DAG("ab", [("a", "b")])

    def gain(frame):
        return bns.score(dag, frame) - bns.score(bns.DAG("ab"), frame)

    assert gain(frame) > 10 > 0 > gain(frame.astype("category"))


def arrow_backed(frame):
    return pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype)


def polars(frame):
    moods = pl.col("mood").cast(pl.String).cast(pl.Enum(["low", "mid", "high"]))
    return pl.from_pandas(frame).with_columns(moods, pl.col("joined").cast(pl.Date))


def python_objects(frame):
    spent = frame["spent"].map(lambda amount: Decimal(str(amount)))
    return frame.assign(
        joined=frame["joined"].dt.date, age=frame["age"].astype(object), spent=spent
    )


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame.convert_dtypes,
        arrow_backed,
        pa.Table.from_pandas,
        polars,
        python_objects,
        lambda frame: frame.assign(joined=frame["joined"].dt.strftime("%Y-%m-%d")),
        lambda frame: frame.assign(joined=frame["joined"].dt.to_period("D")),
    ],
    ids=["nullable", "arrow", "arrow table", "polars", "objects", "text dates", "periods"],
)
def test_other_frames_give_the_same_posterior(convert):
    plain, other = exact(survey()), exact(convert(survey()))
    assert other.families == plain.families and other.states == plain.states
    assert largest_gap(other.edge_probs(), plain.edge_probs()) < 1e-9
    new = survey(30, seed=1).assign(city="Rome")
    first = bns.update(plain, new, do={"city": "Rome"}, progress=False)
    second = bns.update(other, convert(new), do={"city": "Rome"}, progress=False)
    assert largest_gap(first.edge_probs(), second.edge_probs()) < 1e-9


@pytest.mark.parametrize("convert", [pd.DataFrame.convert_dtypes, arrow_backed, pl.from_pandas])
def test_their_missing_cells_are_found(convert):
    frame = survey().assign(age=lambda rows: rows["age"].mask(rows.index == 3))
    frame = frame.mask(np.arange(300)[:, None] == 10 + np.arange(frame.shape[1]))
    data, plain = Dataset.from_frame(convert(frame)), Dataset.from_frame(convert(survey()))
    assert np.array_equal(data.missing, frame.isna())
    assert [v.family for v in data.variables] == [v.family for v in plain.variables]


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
def test_dates_are_set_asked_and_saved_as_dates(zone, tmp_path):
    frame = survey()[["age", "joined", "wait"]]
    frame = frame.assign(joined=frame["joined"].dt.tz_localize(zone))
    exact(frame, tiers=["joined", "age"]).save(tmp_path / "dates.bns")
    found, day = bns.load(tmp_path / "dates.bns"), pd.Timestamp("2020-01-01", tz=zone)
    assert (found.data == frame).all(axis=None)
    for value in (day, "2020-01-01", datetime.date(2020, 1, 1)):
        assert (found.simulate(3, do={"joined": value}, seed=0)["joined"] == day).all()
    age = found.query("age", do={"joined": day}, seed=0).loc["age", "mean"]
    assert age == pytest.approx((4 * 365 + 1 - 99) / 30, abs=0.3)
    for name, slack in {"joined": "30D", "wait": "20s"}.items():
        mean = found.query(name, seed=0).loc[name, "mean"]
        assert abs(mean - frame[name].mean()) < pd.Timedelta(slack)
    assert "E[wait] in seconds" in repr(found.effect("wait", do={"age": 30}, seed=0))
    with pytest.raises(ValueError, match="takes dates"):
        found.query("age", do={"joined": 2020})


def test_one_error_names_every_column_that_cannot_be_used():
    rng = np.random.default_rng(0)
    frame = survey().assign(
        row=range(300),
        patient=rng.choice(2000, 300, replace=False),
        remark=[f"said {n} things" for n in range(300)],
        tags=[["a"]] * 300,
    )
    with pytest.raises(ValueError, match="4 columns cannot be used") as caught:
        learn(frame)
    lines = str(caught.value).splitlines()[1:]
    assert all(
        f"'{n}'" in line and "Drop it" in line
        for n, line in zip(frame.columns[8:], lines, strict=True)
    )
    assert Dataset.from_frame(frame[["row"]], families={"row": "numeric"}).values.max() == 299


def test_text_is_ordinal_only_where_its_order_is_evident():
    frame = pd.DataFrame({"x": ["G10", "G2", "G1"], "y": ["low", "high", "mid"]})
    assert exact(frame, families={"x": "ordinal"}).states["x"] == ["G1", "G2", "G10"]
    with pytest.raises(ValueError, match="order of .* is not evident"):
        learn(frame, families={"y": "ordinal"})


@pytest.mark.parametrize(
    ("old", "new", "family"),
    [
        ([1, 2, 4, 5], [3], "ordinal"),
        ([1, 2, 4, 5, 7], [3, 0], "ordinal"),
        (range(20), [25], "numeric"),
        ([1, 2], [1.5], "numeric"),
        (range(30), [0.5], "numeric"),
    ],
)
def test_an_update_judges_whole_numbers_as_one_table_would(old, new, family):
    rng = np.random.default_rng(0)
    xs = np.tile(old, 5), np.tile(new, 5)
    first, second = (pd.DataFrame({"x": x, "y": x + 5 * rng.normal(size=len(x))}) for x in xs)
    updated = bns.update(exact(first), second, progress=False)
    together = exact(pd.concat([first, second]))
    assert updated.families["x"] == family and updated.states == together.states
    assert updated.data.equals(together.data)
    assert updated.edge_probs().equals(together.edge_probs())
