import ast
import re
from pathlib import Path

import pytest
from helpers import numbers, regressor, run_python

SOURCE = Path(__file__).parents[1] / "src" / "fastboost"
LAYERS = [
    {"_kernels", "warnings"},
    {"_core"},
    {"data", "links"},
    {"losses", "features"},
    {"model", "metrics"},
    {"boosting", "explain", "interop", "linear"},
    {"review"},
    {"fit", "plot"},
    {"auto", "distributed"},
    {"estimators", "switching"},
    {"cli", "lightgbm", "xgboost"},
    {"__init__", "__main__"},
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "fastboost":
            yield from node.module.split(".")[1:2] or [alias.name for alias in node.names]


def test_imports_point_downward():
    for path in SOURCE.rglob("*.py"):
        own = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for other in imported_parts(path):
            assert other == own or HEIGHT[other] < HEIGHT[own], f"{path} imports {other}"
            assert own not in ("model", "explain", "interop") or other not in ("losses", "metrics")


def test_serving_imports_no_scikit_learn(tmp_path):
    regressor().fit(*numbers()).save(tmp_path / "model.fb")
    code = f"""
import sys, numpy, fastboost
fastboost.load({str(tmp_path / "model.fb")!r}).predict(numpy.zeros((50_000, 5)))
print(sorted({{"sklearn", "pandas", "scipy", "jinja2"}} & set(sys.modules)))"""
    assert run_python(code) == "[]"


@pytest.mark.parametrize("page", ["docs/architecture.md", "docs/mathematics.md", "CONTRIBUTING.md"])
def test_the_files_that_a_page_names_exist(page):
    root = SOURCE.parents[1]
    paths = [f"/{path.as_posix()}" for top in ("src", "tests", "docs") for path in (root / top).rglob("*")]
    named = re.findall(r"`([\w/]+(?:/|\.(?:py|pyx|pxd|h|html)))`", (root / page).read_text(encoding="utf-8"))
    assert named and not [name for name in named if not any(path.endswith(f"/{name}".rstrip("/")) for path in paths)]
