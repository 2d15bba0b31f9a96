import numpy as np
import pandas as pd
import pytest
from examples import MIXED_FAMILIES, learn, mixed, pair
from hypothesis import given
from hypothesis import strategies as st

from pyro_bnstruct.data.dataset import Dataset

LABELS = [st.text(min_size=1), st.integers(-(2**62), 2**62), st.booleans()]


@given(st.one_of(st.lists(kind, min_size=1, max_size=12) for kind in LABELS), st.data())
def test_labels_come_back_whatever_the_batches(labels, draw):
    cut = draw.draw(st.integers(1, len(labels)))
    frame = pd.DataFrame({"A": pd.Series(labels, dtype=object)})
    data = Dataset.from_frame(frame[:cut].astype(pd.CategoricalDtype(list(dict.fromkeys(labels)))))
    if cut < len(labels):
        data = data.extended(frame[cut:])
    back = data.to_frame()["A"].tolist()
    assert back == labels and list(map(type, back)) == list(map(type, labels))


def test_more_states_than_a_byte_holds_keep_their_codes():
    frame = pd.DataFrame({"A": pd.Categorical(range(300))})
    assert Dataset.from_frame(frame).values[:, 0].tolist() == list(range(300))


def test_intervals_are_states():
    frame = pair(200).assign(X=lambda rows: pd.cut(rows["X"], [-1, 0.5, 2]))
    found = learn(frame, required=[("X", "Y")])
    assert found.query("Y", do={"X": pd.Interval(0.5, 2.0)}).loc[1, "mean"] > 0.8


@pytest.mark.parametrize("cell", [["X", "Y"], ("Y", "X"), "X, Y", "X;Y", "['X', 'Y']"])
def test_a_row_may_have_several_targets(cell):
    frame = pair(4).assign(set=pd.Series([None, "", "Y", cell], dtype=object))
    mask = Dataset.from_frame(frame, "set").target_frame()
    assert mask.to_numpy().tolist() == [[0, 0], [0, 0], [0, 1], [1, 1]]


def with_cell(frame, column, value):
    frame = frame.astype({column: object})
    frame.loc[7, column] = value
    return frame.infer_objects()


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pair()[:0], {}, "no rows"),
        (pair().set_axis(["X", "X"], axis=1), {}, "Duplicate column names: 'X'"),
        (pair().set_axis([0, 1], axis=1), {}, "must be text"),
        (pair().to_numpy(), {}, "DataFrame"),
        (pair().assign(id=range(2000)), {}, "'id'.*families"),
        (pair().assign(id=[f"r{i}" for i in range(2000)]), {}, "'id'.*row identifier"),
        (pair(), {"families": {"X": "gamma"}}, "'poisson'"),
        (pair(), {"families": {"Z": "poisson"}}, "Valid variables: 'X', 'Y'"),
        (pair(), {"targets": "set"}, "Valid columns: 'X', 'Y'"),
        (pair().assign(set="x"), {"targets": "set"}, "row 0.*Valid variables: 'X', 'Y'"),
        (pair(), {"targets": pd.DataFrame({"X": [True]})}, "same index"),
        (pd.concat([pair(5), pair(2)]), {"targets": pair(7) == 1}, "reset_index"),
        (mixed(), {"families": {"age": "categorical"}, "score": "mlik"}, "too many to fit"),
        (pair(), {"targets": pair() * 2}, "only True and False"),
    ],
)
def test_bad_tables_are_refused(frame, options, message):
    with pytest.raises(ValueError, match=message):
        learn(frame, **options)


@pytest.mark.parametrize("kind", [object, "str", "category"])
def test_empty_text_is_a_missing_cell(kind):
    data = Dataset.from_frame(with_cell(mixed(), "ward", "").astype({"ward": kind}))
    assert data.missing.sum() == 1 and data.variables[0].states == ("east", "north", "west")


def test_a_count_of_the_rows_is_their_order_and_can_explain_a_drift():
    order, noise = np.arange(1, 301), np.random.default_rng(0).normal(size=(2, 300))
    frame = pd.DataFrame({"run": order, "a": order / 80 + noise[0], "b": order / 80 + noise[1]})
    posterior, unlinked = learn(frame), [("a", "b"), ("b", "a")]
    shuffled = frame[["a", "b"]].sample(frac=1, random_state=0)
    assert learn(shuffled).prob(absent=unlinked) < 0.1 < posterior.prob(absent=unlinked)
    assert "order of the rows, and best dropped if not: 'run'" in repr(posterior)


@pytest.mark.parametrize(
    ("column", "value"),
    [("visits", -1), ("visits", 1.5), ("sick", "maybe"), ("age", "n/a"), ("age", np.inf)],
)
def test_a_cell_that_does_not_fit_its_family_is_refused_by_column_and_row(column, value):
    with pytest.raises(ValueError, match=f"Column '{column}' holds .* in row 7"):
        learn(with_cell(mixed(), column, value), families=MIXED_FAMILIES)
