import ast
from pathlib import Path

import pyro_bnstruct as bns

PACKAGE = Path(bns.__file__).parent
LAYERS = [
    *("checks", "progress", "effort", "threads", "entry", "compiled", "tensors", "seeds", "files"),
    *(
        "graph",
        "variables",
        "mechanisms",
        "data",
        "scores",
        "space",
        "infer",
        "storage",
        "models",
        "posterior",
        "api",
        "design",
    ),
    *("datasets", "plots", "__init__"),
]


def test_imports_point_one_way():
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for name in [node.module] if node.module else [alias.name for alias in node.names]:
                    assert LAYERS.index(name.split(".")[0]) < LAYERS.index(parts[0]), (path, name)


def test_the_shipped_networks_are_whole():
    for network, size in [(bns.datasets.sachs(), (11, 17)), (bns.datasets.asia(), (8, 8))]:
        assert (len(network.dag.nodes), len(network.dag.edges)) == size
