"""Runs the Python blocks of each page in turn, as one script."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: blocks
    for page in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE))
}


@pytest.mark.parametrize("name", sorted(PAGES))
def test_the_examples_run(name, tmp_path):
    script = "\n".join(PAGES[name])
    if folder := os.environ.get("FASTBOOST_PICTURES"):
        save = rf"\g<0>.figure.savefig('{Path(folder).resolve()}/\1.png', dpi=80)"
        script = re.sub(r"^fb\.plot\.(\w+)\(.*\)$", save, script, flags=re.MULTILINE)
    (tmp_path / "example.py").write_text(script, encoding="utf-8")
    done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
