"""The format of the file changes only on purpose."""

import dataclasses
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from examples import SAVED, largest_gap

import pyro_bnstruct as bns
from pyro_bnstruct.infer.settings import METHODS
from pyro_bnstruct.scores.registry import SCORES
from pyro_bnstruct.storage import schema
from pyro_bnstruct.storage.arrays import Arrays

PRESENT = SAVED / f"version_{schema.VERSION}.bns"


def contents(path):
    with zipfile.ZipFile(path) as zipped:
        arrays = {n: np.load(zipped.open(n)) for n in zipped.namelist() if n.endswith(".npy")}
        return json.loads(zipped.read("header.json")), arrays


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob(f"{PRESENT.stem}*.bns")), ids=lambda path: path.stem
)
def test_a_file_of_the_present_version_is_written_back_as_it_was(path, tmp_path):
    bns.load(path).save(tmp_path / "again.bns")
    (header, arrays), (old_header, old_arrays) = contents(tmp_path / "again.bns"), contents(path)
    assert header == old_header and arrays.keys() == old_arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, old_arrays[name], name, strict=True)


def test_a_version_6_file_opens_with_its_roles_its_effort_and_its_cells():
    loaded = bns.load(SAVED / "version_6.bns")
    expected = json.loads((SAVED / "version_6.json").read_text())
    assert loaded.edge_probs().to_dict() == expected["edge_probs"] and loaded.settings.effort == 2
    assert loaded.data.isna().sum().to_dict() == expected["missing"] and "plate" not in loaded.nodes
    answer = loaded.query("c", do={"b": 1}, seed=0).iloc[0].tolist()
    assert answer == pytest.approx(expected["query"], abs=0.05)
    longer = bns.extend(loaded, precision=0.02, progress=False)
    assert longer.converged and largest_gap(longer.edge_probs(), loaded.edge_probs()) < 0.1


def test_a_version_6_file_opens_with_both_stages():
    loaded = bns.load(SAVED / "version_6_cautious.bns")
    expected = json.loads((SAVED / "version_6_cautious.json").read_text())
    assert loaded.edge_probs().to_dict() == expected["edge_probs"]
    assert [dag.to_modelstring() for dag in loaded.dags[:5]] == expected["dags"]
    longer = bns.extend(loaded, precision=0.02, progress=False)
    assert longer.converged and longer.settings.directions == "cautious"


def test_a_version_7_file_opens_with_its_series():
    loaded = bns.load(SAVED / "version_7_series.bns")
    expected = json.loads((SAVED / "version_7_series.json").read_text())
    assert loaded.edge_probs().to_dict() == expected["edge_probs"]
    assert loaded.data["day"].max() == pd.Timestamp(expected["last_day"])
    assert loaded.forecast(2, seed=0)["mean"].tolist() == pytest.approx(
        expected["forecast"], abs=0.3
    )


@pytest.mark.parametrize(
    ("kinds", "declared"), [(SCORES, schema.SCORE_OPTIONS), (METHODS, schema.METHOD_OPTIONS)]
)
def test_the_schema_lists_every_option_of_every_score_and_method(kinds, declared):
    options = {name: {f.name for f in dataclasses.fields(kind)} for name, kind in kinds.items()}
    assert options == {name: set(own) for name, own in declared.items()}


def test_an_undeclared_array_cannot_be_written():
    with pytest.raises(KeyError, match="chains/run.*/momentum"):
        Arrays().within("chains/run0").put(momentum=np.zeros(3))


@pytest.mark.parametrize(
    "change", [lambda a: a[1:], lambda a: a[None], lambda a: a.astype(complex)], ids=list("nrt")
)
def test_an_array_of_another_length_rank_or_type_is_refused(change, tmp_path):
    header, arrays = contents(PRESENT)
    arrays["chains/run0/completions/moments.npy"] = change(
        arrays["chains/run0/completions/moments.npy"]
    )
    with zipfile.ZipFile(tmp_path / "bad.bns", "w") as bad:
        bad.writestr("header.json", json.dumps(header))
        for name, array in arrays.items():
            with bad.open(name, "w") as member:
                np.save(member, array)
    with pytest.raises(ValueError, match="damaged"):
        bns.load(tmp_path / "bad.bns")


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.bns")), ids=lambda path: path.stem)
def test_every_released_file_keeps_all_it_holds_when_saved_in_the_present_format(path, tmp_path):
    old = bns.load(path)
    old.save(tmp_path / "new.bns")
    new = bns.load(tmp_path / "new.bns")
    assert new.dags[:300] == old.dags[:300] and str(new) == str(old)
    for part in ("data", "targets"):
        pd.testing.assert_frame_equal(getattr(new, part), getattr(old, part))
    assert new.weights.equals(old.weights) and new.conditions.equals(old.conditions)
    assert new.settings.method == old.settings.method and new.settings.score == old.settings.score
