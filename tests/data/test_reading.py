import unicodedata

import numpy as np
import pandas as pd
import pytest
from examples import learn

import pyro_bnstruct as bns

CLEAN = "größe,dose,state,n\nklein,0.5,None,1\ngroß,1.25,NA,20\nklein,-2.0,TRUE,3\n"
EXPECTED = pd.DataFrame(
    {
        "größe": ["klein", "groß", "klein"],
        "dose": [0.5, 1.25, -2.0],
        "state": ["None", "NA", "TRUE"],
        "n": [1, 20, 3],
    }
)
LINES = CLEAN.splitlines()


def by_line(change):
    return "".join(change(number, line) + "\n" for number, line in enumerate(LINES))


def quoted(line):
    return ",".join(f'"{cell}"' for cell in line.split(","))


VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": by_line(lambda _, line: quoted(line)).replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "quotes": by_line(lambda _, line: quoted(line)),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": by_line(lambda i, line: line + "," * (i > 0)),
    "R's write.csv": by_line(lambda i, line: f'"{i or ""}",{line}'),
    "R's write.table": by_line(lambda i, line: f'"{i}",' * (i > 0) + line),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "Excel's sep= line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces between cells": CLEAN.replace(",", " "),
    "aligned columns": by_line(lambda _, line: "".join(f"{c:>9}" for c in line.split(","))),
    "R's write.table with spaces": by_line(
        lambda i, line: f'"r{i}",' * (i > 0) + quoted(line)
    ).replace(",", " "),
    "no final newline": CLEAN.rstrip(),
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "rows.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return bns.read_csv(path, **options)

    return read


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_people_save_it_gives_the_clean_table(read, name):
    pd.testing.assert_frame_equal(read(VARIANTS[name]), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message", "remedy"),
    [
        ("Trial 7\n" + CLEAN, "skip=", {"skip": 1}),
        ("Trial 7,,,\n" + CLEAN, "skip=", {"skip": 1}),
        (CLEAN.encode("cp1252"), "encoding=", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "encoding=", {"encoding": "utf-16"}),
    ],
)
def test_an_error_names_the_remedy_that_gives_the_clean_table(read, content, message, remedy):
    with pytest.raises(ValueError, match=message):
        read(content)
    pd.testing.assert_frame_equal(read(content, **remedy), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "Klein,1.0,NA,2\n", "line 5 differs from 'klein' only in letter case"),
        (CLEAN + "klein,-,NA,2\n", "'-' in column 'dose', line 5, among numbers.*missing="),
        (CLEAN + "klein.,1.0,NA,2\n", "differs from 'klein'"),
        (CLEAN + "klein,1 250.5,NA,2\n", "'1 250.5' in column 'dose', line 5, among measurements"),
        (CLEAN + "klein,1.0\n", "Line 5 has 2 cells"),
        (CLEAN + "klein,1,5,NA,2\n", "Line 5 has 5 cells"),
        (CLEAN + '"klein,1.0,NA,2\n' + LINES[1], "quote in line 5"),
        (CLEAN + CLEAN, "stands again"),
        ("g,n,x\na,1,0.5\nb,4,\na,2,1.5\n,7,2.0\n", "Line 5 holds the sums"),
        ("g,n,x\na,1,0.5\nb,4,1\na,2,1.5\nTotal,7,\n", "Line 5 holds totals"),
        ("g,h\na,x\nb,y\na,y\nTotal,\n", "Line 5 holds totals"),
        ("g h\na x\nvery high y\n", "Line 3 has 3 cells.*`sep`"),
        (CLEAN + '"klein,1.0,NA,2\n"groß,1.0,NA,2\n', "quote in line 5"),
        ("a;b\n1,234;x\n2,500;y\n", "decimals or thousands"),
        ("a,a\nx,y\n", "'a' twice"),
        (LINES[0], "no rows"),
        ("", "no rows"),
    ],
)
def test_an_ambiguous_or_broken_file_is_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("mark", ["NA", "NaN", "n/a", "?", "*", "."])
@pytest.mark.parametrize("number", ["1", "0.5", "007"])
def test_a_mark_among_numbers_is_missing_there_and_among_labels(read, mark, number):
    text = f"a,b,c\n{mark},{number},x\nNone,{mark},\nu,{number},y\n"
    assert read(text).isna().sum().tolist() == [1, 1, 1]
    assert read(text)["b"][0] == ("007" if number == "007" else float(number))
    assert read(text, labels="a").isna().sum().tolist() == [0, 1, 1]
    assert read(text, labels="b").isna().sum().tolist() == [0, 0, 1]


def test_among_labels_alone_a_mark_stays_a_state_and_the_notes_say_so(read):
    text = "a,b\n" + "x,*\ny,u\n" * 10
    assert "'*' in 'b'" in " ".join(learn(read(text), method="exact").notes)
    assert read(text, missing="*")["b"].isna().sum() == 10


def test_a_quoted_cell_may_break_its_line(read):
    text = '"long\nname",b\n"two\r\nlines",1\nx,2\n'
    assert read(text).to_dict("list") == {"long\nname": ["two\nlines", "x"], "b": [1, 2]}
    with pytest.raises(ValueError, match="Line 6 has 1 cells"):
        read(text + "y\n")


def long_table():
    rng = np.random.default_rng(0)
    columns = {"x": rng.normal(size=3000).round(5), "n": rng.integers(4, size=3000)}
    columns |= {"name": [f"p{i}" for i in range(3000)], "g": rng.choice(["None", "TRUE"], 3000)}
    columns |= {"h": rng.choice(["low", "high"], 3000)}
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sep": ";", "decimal": ","},
        {"sep": " ", "quoting": 2},
        {"index": True},
        {"na_rep": "*"},
    ],
)
def test_a_long_file_is_read_by_the_same_rules(read, options):
    frame = long_table()
    frame.loc[2500, "x"] = frame.loc[7, "g"] = frame.loc[2600, "name"] = np.nan
    pd.testing.assert_frame_equal(read(frame.to_csv(**{"index": False, **options})), frame)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0.5,1", "Line 3002 has 2 cells"),
        ("0.5,1,p,None,9", "Line 3002 has 5 cells"),
        ("<0.5,1,p,None", "'<0.5' in column 'x', line 3002"),
        ("inf,1,p,None", "'inf' in column 'x', line 3002"),
        ("0.5,1,p,none", "line 3002 differs from 'None'"),
        ('0.5,1,"p,None', "quote in line 3002"),
        (",,Total,", "Line 3002 holds totals"),
        ("x,n,name,g", "stands again"),
    ],
)
def test_a_fault_far_down_a_long_file_is_found(read, line, message):
    with pytest.raises(ValueError, match=message):
        read(long_table().drop(columns="h").to_csv(index=False) + line)


@pytest.mark.parametrize(
    ("late", "cells"),
    [
        ("1.234;2,5", [1234, 2.5]),
        ("TRUE;1", ["TRUE", 1]),
        ("007;5", ["007", 5]),
        ("NA;NA", [np.nan, np.nan]),
        ("5;6" + ";" * 20, [5, 6]),
        ("5;6\n\n;", [5, 6]),
    ],
)
def test_the_last_line_of_a_long_file_counts_as_much_as_the_first(read, late, cells):
    frame = read("a;b\n" + "1;2\n3;4\n" * 1100 + late)
    assert len(frame) == 2201
    np.testing.assert_equal(frame.iloc[-1].tolist(), cells)


@pytest.mark.parametrize(
    ("late", "message"),
    [
        ("1.234;5", "line 2202 may have decimals or thousands"),
        ("1", "Line 2202 has 1 cells"),
        ("1;2;;;;;;3", "Line 2202 has too many cells"),
        (";;;;;;;3", "Line 2202 has too many cells"),
    ],
)
def test_a_late_line_that_is_unclear_short_or_long_is_refused(read, late, message):
    with pytest.raises(ValueError, match=message):
        read("a;b\n" + "1;2\n3;4\n" * 1100 + late)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("sep", [",", ";", "\t", " "])
@pytest.mark.parametrize(
    "cell",
    ["one,\ntwo", "a,b,c\nd,e,f", 'say "x",\n\n"y"', "long, " * 30_000 + "."],
    ids=lambda cell: repr(cell[:12]),
)
def test_a_valid_quoted_cell_is_read_whatever_it_holds(read, cell, sep, end):
    frame = pd.DataFrame({"note": ["x", cell, "y"], "n": [1, 5, 2]})
    text = frame.to_csv(index=False, sep=sep, quoting=2, lineterminator="\n")
    pd.testing.assert_frame_equal(read(text.replace("\n", end)), frame)


@pytest.mark.parametrize("twin", ["very  high", "Very High", "very high.", "\uff56ery high"])
def test_the_reader_and_update_share_one_spelling_rule(read, twin):
    with pytest.raises(ValueError, match="differs from 'very high'"):
        read(f"a,b\nvery high,x\n{twin},y\n")
    found = learn(read("a,b\nvery high,x\nlow,y\n"), method="exact")
    with pytest.raises(ValueError, match="Spell it"):
        bns.update(found, pd.DataFrame({"a": [twin], "b": "x"}))


@pytest.mark.parametrize("mark", [-999, "-999", -999.0])
def test_a_number_can_mark_a_missing_value(read, mark):
    values = read("a;b\nx;1,5\ny;-999\nx;-999,0\n", missing=[mark])["b"]
    assert values.isna().tolist() == [False, True, True]


def outcome(read, text, **options):
    try:
        return read(text, **options).map(repr).to_dict("list")
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("options", [{}, {"labels": "x"}, {"missing": [-999]}, {"decimal": ","}])
@pytest.mark.parametrize("gap", ["", "NA"])
@pytest.mark.parametrize(
    "late",
    [
        *["1.50,a", ",NA", "NA,NA", "nan,a", "007,a", '" 007",a', "TRUE,a", "-inf,a", "-999,a"],
        *['"1,5",a', "9007199254740993,a", "0.12345678901234567891,a", '2,"a\nb"', "", ",", "2"],
        *["2,a,b", '2,"a', "x,g"],
    ],
)
def test_converting_measurements_early_changes_nothing(read, monkeypatch, late, gap, options):
    text = f"x,g\n0.5,a\n{gap},b\n1,a\n{late}\n3,b\n"
    as_text = outcome(read, text, **options)
    monkeypatch.setattr("pyro_bnstruct.data.delimited._HEAD_LINES", 4)
    assert outcome(read, text, **options) == as_text


def test_a_first_row_with_exponents_is_no_second_header(read):
    assert len(read("x,y\n1e-5,2e-5\n" + "0.5,1.5\n0.25,2.5\n" * 1100)) == 2201


@pytest.mark.parametrize(
    "form", ["{}%", "{},5 %", "${}000", "-${},000.50", "{} €", "{:02}/03/2021", "{}-Mar-21"]
)
def test_repeated_amounts_and_dates_are_never_taken_as_labels(read, form):
    frame = read("a,b\n" + "".join(f'{i % 2},"{form.format(1 + i % 12)}"\n' for i in range(240)))
    with pytest.raises(ValueError, match="Column 'b' holds (amounts|dates) as text"):
        learn(frame)
    assert len(learn(frame, families={"b": "categorical"}, method="exact").model.states["b"]) == 12


@pytest.mark.parametrize("cell", ["x,\ny", "x,\n,\n", ",\n", 'say "x",\ny', "x,,,\ny"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_quoted_cell_may_have_a_comma_before_its_line_break(read, cell, end):
    quoted = cell.replace('"', '""')
    frame = read(f'a,b\n1,"{quoted}"\n2,z\n'.replace("\n", end))
    assert frame["b"].str.replace("\r", "").tolist() == [cell.strip(), "z"]
