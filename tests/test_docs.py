"""Runs the Python blocks of each page in turn, as one script, and checks the output that the page shows after them.

With FASTBOOST_REDRAW=1 it rewrites those outputs and the tables of api.md instead, and draws the pictures anew.
"""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import fastboost as fb
from fastboost._core.options import DECLARED

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(\n```text\n(?P<output>.*?)^```\n)?(\n!\[[^\n]*\]\((?P<picture>\S+)\))?",
    re.DOTALL | re.MULTILINE,
)
END = "(end of block)"
ALL_PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8")
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}


@pytest.mark.parametrize("name", [name for name, text in ALL_PAGES.items() if BLOCK.search(text)])
def test_the_examples_run_and_print_what_is_shown(name, tmp_path):
    text, redraws, script = ALL_PAGES[name], "FASTBOOST_REDRAW" in os.environ, ""
    blocks = list(BLOCK.finditer(text))
    for block in blocks:
        script += f"{block['code']}print({END!r})\n"
        if redraws and block["picture"] and "report" not in block["picture"]:  # a report's is a browser's screenshot
            path = str((ROOT / name).parent / block["picture"])
            script += f"import matplotlib.pyplot as plt; plt.savefig({path!r}, dpi=80, bbox_inches='tight')\n"
    (tmp_path / "example.py").write_text(script, encoding="utf-8")
    command = [sys.executable, "-X", "utf8", "example.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=600)
    assert done.returncode == 0, done.stderr
    for block, output in reversed(list(zip(blocks, done.stdout.split(f"{END}\n"), strict=False))):
        if block["output"] is not None and redraws:
            text = text[: block.start("output")] + output + text[block.end("output") :]
            (ROOT / name).write_text(text, encoding="utf-8")
        elif block["output"] is not None:
            assert output.split() == block["output"].split()


@pytest.mark.parametrize("name", ALL_PAGES)
def test_links_lead_to_files_and_headings(name):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", ALL_PAGES[name]):
        target = (ROOT / name).parent / path if path else ROOT / name
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], path


def test_the_reference_has_the_options_and_names_as_the_code_describes_them():
    options = [
        (f"`{each.name}`", f"`{each.default!r}`", "" if each.plain == "auto" else f"`{each.plain!r}`", each.meaning)
        for each in DECLARED.values()
    ]
    public = {name: value for name in fb.__all__ if callable(value := getattr(fb, name))}
    names = [(f"`{name}`", inspect.getdoc(value).splitlines()[0]) for name, value in public.items()]
    bodies = ("".join(f"| {' | '.join(row)} |\n" for row in rows) for rows in (options, names))
    text = re.sub(r"(?<=--- \|\n)(\|.*\n)+", lambda _: next(bodies), ALL_PAGES["docs/api.md"])
    if "FASTBOOST_REDRAW" in os.environ:
        (ROOT / "docs/api.md").write_text(text, encoding="utf-8")
    else:
        assert text == ALL_PAGES["docs/api.md"]
