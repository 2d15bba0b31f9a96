"""Every printed example and every tutorial runs."""

import ast
import re
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.filterwarnings("ignore:The bounds on the gain")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(examples(page)), names)
    assert names["posterior"].converged


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_demo_is_the_readmes_example():
    demo = (ROOT / "tutorials/demo.py").read_text(encoding="utf-8")
    assert demo.split("\n\n", 1)[1] == examples(ROOT / "README.md")[0]


@pytest.mark.filterwarnings("default::pyro_bnstruct.ConvergenceWarning")
@pytest.mark.parametrize("path", sorted(ROOT.glob("tutorials/*.ipynb")), ids=lambda path: path.stem)
def test_tutorials_open_with_a_question_show_pictures_and_run(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    assert notebook.cells[0].source.splitlines()[0].endswith("?")
    assert "image/png" in path.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    # Starting a kernel for each notebook would take longer than most of them run.
    names = {}
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        statements = ast.parse(cell.source).body
        shown = statements.pop() if isinstance(statements[-1], ast.Expr) else None
        exec(ast.unparse(statements), names)
        repr(shown and eval(ast.unparse(shown), names))
        for number in plt.get_fignums():
            plt.figure(number).canvas.draw()
        plt.close("all")
