"""The calls, and the examples of the pages, pass both type checkers."""

import json
import os
import shutil
import subprocess
import sys
import textwrap

import pytest

from tests.support import ROOT
from tests.test_docs import blocks

PAGES = [
    ROOT / "README.md",
    ROOT / "docs/guides/recipes.md",
    ROOT / "docs/reference/library.md",
    ROOT / "docs/reference/locks.md",
]
CHECKERS = {
    "mypy": ["--strict", "."],
    "pyright": ["--pythonpath", sys.executable, "--warnings"],
}


@pytest.mark.parametrize("checker", CHECKERS)
def test_the_examples_have_their_types(checker, tmp_path):
    shutil.copy(ROOT / "tests/typing/calls.py", tmp_path)
    for page in PAGES:
        body = "\n".join(block.lstrip("\n") for block in blocks(page, "python")) or "pass"
        program = f"async def examples() -> None:\n{textwrap.indent(body, '    ')}"
        (tmp_path / f"{page.stem.lower()}_page.py").write_text(program)
    source = str(ROOT / "core")
    config = {"extraPaths": [source], "reportUnnecessaryTypeIgnoreComment": True}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(config))
    # Pyright's wrapper would ask PyPI for its latest version.
    settings = {"MYPYPATH": source, "PYTHONPATH": "", "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    command = [sys.executable, "-m", checker, *CHECKERS[checker]]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
