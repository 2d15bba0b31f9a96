import itertools
import math

import pytest
import torch
from examples import largest_gap, learn, lopsided, pair
from hypothesis import given
from hypothesis import strategies as st

import pyro_bnstruct as bns
from pyro_bnstruct.graph.parent_sets import pad_sets


@pytest.fixture
def stored():
    frame, targets = lopsided()
    return bns.local_scores(frame, bns.BDeu(5), max_parents=2, targets=targets, progress=False)


@pytest.mark.parametrize(
    "model", [{}, {"prior": "uniform", "required": [("A", "D")]}, {"forbidden": [("A", "B")]}]
)
def test_stored_scores_serve_other_priors_and_constraints(stored, model, tmp_path):
    frame, targets = lopsided()
    options = {"targets": targets, "shifts": False, "method": "exact", **model}
    expected = learn(frame, score=bns.BDeu(5), max_parents=2, **options).edge_probs()
    stored.write_jkl(tmp_path / "scores.jkl")
    for score in (stored, bns.read_jkl(tmp_path / "scores.jkl", frame.columns)):
        assert largest_gap(learn(frame, score=score, **options).edge_probs(), expected) < 1e-12


def test_stored_scores_refuse_other_data(stored):
    with pytest.raises(ValueError, match="other rows"):
        learn(lopsided(seed=1)[0], score=stored)


def test_an_update_scores_the_new_rows_with_the_original_score(stored):
    (frame, targets), more = lopsided(), lopsided(seed=1)[0]
    first, second = (
        bns.update(learn(frame, targets=targets, method="exact", **model), more, progress=False)
        for model in ({"score": stored}, {"score": bns.BDeu(5), "max_parents": 2})
    )
    assert largest_gap(first.edge_probs(), second.edge_probs()) < 1e-12


def test_an_edge_that_stored_scores_exclude_stays_out_after_an_update(tmp_path):
    frame = pair()
    stored = bns.local_scores(frame, max_parents=1, candidates={"X": []}, progress=False)
    found = learn(frame, score=stored, method="exact")
    found.save(tmp_path / "pair.bns")
    for posterior in (found, bns.load(tmp_path / "pair.bns")):
        assert bns.update(posterior, pair(50), progress=False).prob([("Y", "X")]) == 0


@st.composite
def score_lists(draw):
    count, blocks = draw(st.integers(1, 5)), []
    for node in range(count):
        others = [other for other in range(count) if other != node]
        sets = [s for size in range(count) for s in itertools.combinations(others, size)]
        finite = st.floats(allow_nan=False, allow_infinity=False)
        blocks.append(draw(st.dictionaries(st.sampled_from(sets), finite, min_size=1)))
    return blocks


@given(score_lists())
def test_jkl_files_keep_every_bit(tmp_path_factory, blocks):
    path = tmp_path_factory.getbasetemp() / "any.jkl"
    parents = [pad_sets(list(block), len(blocks)) for block in blocks]
    scores = [torch.tensor(list(block.values()), dtype=torch.float64) for block in blocks]
    bns.LocalScores(tuple("abcde"[: len(blocks)]), parents, scores).write_jkl(path)
    read = bns.read_jkl(path)
    assert [p.tolist() for p in read.parents] == [p.tolist() for p in parents]
    assert [s.tolist() for s in read.scores] == [s.tolist() for s in scores]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "number of variables"),
        ("2\n0 1\n-1.0 0\n", "found the end"),
        ("1\n0 1\n-1.0 1 0\n", "line 3.*cannot be the parents"),
        ("1\n0 1\nnan 0\n", "not a number"),
        ("1\n0 1\n-1.0 0\n-2.0 0\n", "after the last"),
    ],
)
def test_a_broken_jkl_file_is_refused(text, message, tmp_path):
    (tmp_path / "bad.jkl").write_text(text)
    with pytest.raises(ValueError, match=message):
        bns.read_jkl(tmp_path / "bad.jkl")


def written(path, stored, line, keep=lambda block, parents: True, names=None, extra=()):
    """A file as another program writes it, with its variables and parents in falling order."""
    count, names = len(stored.nodes), names or range(len(stored.nodes))
    text = [str(count)]
    for node in reversed(range(count)):
        sets = [tuple(p for p in own if p < count) for own in stored.parents[node].tolist()]
        block = dict(zip(sets, stored.scores[node].tolist(), strict=True))
        lines = [
            " ".join([line(score, len(own)), str(len(own)), *(str(names[p]) for p in own[::-1])])
            for own, score in block.items()
            if keep(block, own)
        ]
        text += [f"{names[node]} {len(lines) + len(extra)}", *extra, *lines]
    path.write_text("\n".join(text))
    return path


def plain(score, size):
    return repr(score)


def as_gibby(score, size):
    return f"{score - math.log(math.comb(3, size)):12.4f}"


@pytest.mark.parametrize(
    ("form", "ess", "prior"),
    [
        ({"line": plain, "names": "ABCD"}, 5, None),
        ({"line": plain, "extra": ["0 -2 1 2"]}, 5, None),
        ({"line": as_gibby}, 1, None),
        ({"line": as_gibby, "extra": ["0 -2 1 2"]}, 5, "koivisto"),
    ],
)
def test_other_programs_files_give_the_posterior_with_one_prior(tmp_path, form, ess, prior):
    frame = lopsided()[0]
    stored = bns.local_scores(frame, bns.BDeu(ess), max_parents=3, progress=False)
    path, expected = (
        written(tmp_path / "a.jkl", stored, **form),
        learn(frame, score=stored, method="exact"),
    )
    score = bns.read_jkl(path, None if "names" in form else frame.columns, prior=prior)
    assert (
        largest_gap(learn(frame, score=score, method="exact").edge_probs(), expected.edge_probs())
        < 1e-4
    )
    if prior:
        with pytest.raises(ValueError, match="include a structure prior.*prior='koivisto'"):
            learn(frame, score=bns.read_jkl(path, frame.columns))


@pytest.mark.parametrize("method", ["mcmc", "exact"])
def test_a_file_pruned_for_a_search_is_not_converged_and_serves_a_search(
    tmp_path, sachs_rows, method
):
    def undominated(block, parents):
        return all(block[parents] > score for own, score in block.items() if {*own} < {*parents})

    stored = bns.local_scores(sachs_rows, "bdeu", max_parents=2, progress=False)
    score = bns.read_jkl(
        written(tmp_path / "a.jkl", stored, plain, undominated), sachs_rows.columns
    )
    with pytest.warns(bns.ConvergenceWarning, match="without pruning"):
        assert not learn(sachs_rows, score=score, method=method).converged
    for seed in range(3):
        dag = bns.search(sachs_rows, score=score, restarts=1, seed=seed, progress=False)
        assert math.isfinite(bns.score(dag, sachs_rows, score))
