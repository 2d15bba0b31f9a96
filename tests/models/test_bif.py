"""BIF files as pgmpy, bnlearn and hand editing write them."""

import numpy as np
import pytest
from examples import lopsided

import pyro_bnstruct as bns

PLAIN = """network unknown {
}
variable a {
  type discrete [ 2 ] { low, high };
}
variable b {
  type discrete [ 2 ] { no, yes };
}
probability ( a ) {
  table 0.3, 0.7;
}
probability ( b | a ) {
  (low) 0.9, 0.1;
  (high) 0.2, 0.8;
}
"""
ROWS = "(low) 0.9, 0.1;\n  (high) 0.2, 0.8;"


@pytest.fixture
def read(tmp_path):
    def from_text(text):
        (tmp_path / "a.bif").write_bytes(text.encode())
        return bns.CompiledModel.from_bif(tmp_path / "a.bif")

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("\n", " "),
        PLAIN.replace("\n", "\r\n"),
        "\ufeff"
        + PLAIN.replace(" ", "")
        .replace("variable", "variable ")
        .replace("ed", "e d")
        .replace("table", "table ")
        .replace("network", "network "),
        PLAIN.replace("(low)", "default"),
        PLAIN.replace(ROWS, "table 0.9 0.2 0.1 0.8;").replace("b | a", '"b" "a"'),
        PLAIN.replace("};", '}; property "at = {1; 2}"; // variable c {\n property w = (1, 2);'),
        PLAIN.replace("(high)", "/* (low) 1, 0;\n */ (high)").replace("0.8;", "8e-01"),
    ],
)
def test_each_spelling_gives_the_same_network(read, text):
    model = read(text)
    assert model.dag.to_modelstring() == "[a][b|a]" and model.states["a"] == ["low", "high"]
    assert model.cpd("b").to_numpy().ravel() == pytest.approx([0.9, 0.1, 0.2, 0.8])


@pytest.mark.parametrize("states", [("[0,1.5]", "(1.5,3]"), ("very low", "(2_3]"), ("<5", "a/b")])
def test_states_as_bnlearn_writes_them_stay_whole(read, states):
    model = read(PLAIN.replace("low", states[0]).replace("high", states[1]))
    assert model.states["a"] == list(states) and model.cpd("b").iloc[1, 1] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("(high)", "(low)"), "Line 14 .* given twice"),
        (PLAIN.replace("(high)", "(hihg)"), "Line 14 .* 'hihg' in 'a'. Did you mean 'high'"),
        (PLAIN.replace("(high) 0.2, 0.8;", ""), r"Line 12 .* lacks the row \(high\)"),
        (PLAIN[:-12], "Line 12 .* cut short"),
        (PLAIN[: PLAIN.index("probability ( b")], "Line 6 .* 'b' has no table"),
        (PLAIN.replace("0.2,", "0.4,"), "Line 14 .* sum to 1"),
        (PLAIN.replace("0.2,", "O.2,"), "Line 14 .* 'O.2'"),
        (PLAIN.replace("0.2,", ""), "Line 14 .* expected 2 probabilities"),
        (PLAIN.replace("b | a", "b | c"), "Line 12 .* Unknown variable 'c'"),
        (PLAIN.replace("no, yes", "no, no"), "Line 7 .* 2 different states"),
        (PLAIN.replace("( a )", "( a | b )").replace("table", "default"), "cycle"),
        ("a,b\n1,2\n", "Line 1 "),
        ("", "no variable"),
    ],
)
def test_a_fault_is_named_with_its_line(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_huge_default_table_is_refused(read):
    names = [f"x{i}" for i in range(60)]
    text = "".join(f"variable {name} {{ type discrete [2] {{a, b}}; }}" for name in names)
    with pytest.raises(ValueError, match="more than 16,777,216"):
        read(text + f"probability (x0 | {', '.join(names[1:])}) {{ default 0.5, 0.5; }}")


@pytest.mark.parametrize("names", [["defaulted", "tablet", "table1"], ["t", "T", "variables"]])
def test_names_that_resemble_keywords_or_each_other_come_back(tmp_path, names):
    frame = lopsided()[0].iloc[:, :3].set_axis(names, axis=1)
    model = bns.compile_model(bns.DAG(frame, [names[:2], names[:0:-1]]), frame)
    model.to_bif(tmp_path / "a.bif")
    back = bns.CompiledModel.from_bif(tmp_path / "a.bif")
    assert back.dag == model.dag
    assert np.allclose(
        back.query(names[::-1])["mean"],
        bns.compile_model(model.dag, frame, cpds="mean").query(names[::-1])["mean"],
    )


@pytest.mark.parametrize("name", ["child", "alarm"])
def test_published_networks_agree_with_pgmpys_reader(shared, name):
    from pgmpy.readwrite import BIFReader

    path = shared / f"data/public/networks/{name}.bif"
    ours = bns.CompiledModel.from_bif(path).to_pgmpy()
    for table in BIFReader(str(path)).get_model().get_cpds():
        assert table.to_factor().__eq__(ours.get_cpds(table.variable).to_factor(), atol=1e-6)
