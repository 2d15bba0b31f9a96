import unicodedata

import pandas as pd
import pytest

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
        (CLEAN + "klein,NA,NA,2\n", "'NA' in column 'dose', line 5, among numbers.*missing="),
        (CLEAN + "klein.,1.0,NA,2\n", "differs from 'klein'"),
        (CLEAN + "klein,1 250.5,NA,2\n", "'1 250.5' in column 'dose', line 5, among measurements"),
        (CLEAN + "klein,1.0\n", "Line 5 has 2 cells"),
        (CLEAN + "klein,1,5,NA,2\n", "Line 5 has 5 cells"),
        (CLEAN + '"klein,1.0,NA,2\n' + LINES[1], "quote in line 5"),
        (CLEAN + CLEAN, "stands again"),
        ("g,n,x\na,1,0.5\nb,4,\na,2,1.5\n,7,2.0\n", "Line 5 holds the sums"),
        ("g,n,x\na,1,0.5\nb,4,1\na,2,1.5\nTotal,7,\n", "Line 5 holds the sums"),
        ("a;b\n1,234;x\n2,500;y\n", "decimals or thousands"),
        ("a,a\nx,y\n", "'a' twice"),
        (LINES[0], "no rows"),
        ("", "no rows"),
    ],
)
def test_an_ambiguous_or_broken_file_is_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_only_empty_cells_are_missing_unless_told(read):
    text = "a,b,code\nNA,1,007\n,NA,7\n"
    assert read(text, labels="b").isna().sum().tolist() == [1, 0, 0]
    assert read(text, missing=["NA"]).isna().sum().tolist() == [2, 1, 0]
    assert read(text, labels="b")["code"].tolist() == ["007", "7"]


@pytest.mark.parametrize("mark", [-999, "-999", -999.0])
def test_a_number_can_mark_a_missing_value(read, mark):
    values = read("a;b\nx;1,5\ny;-999\nx;-999,0\n", missing=[mark])["b"]
    assert values.isna().tolist() == [False, True, True]
